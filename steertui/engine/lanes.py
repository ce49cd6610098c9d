"""The rows of one reply, and what each is pushed by. Writing and verifying share this, so they can't drift."""

from collections.abc import Callable, Iterator, Sequence

from steertui.engine import pushes
from steertui.engine.events import STEERED, ReplyStarted
from steertui.engine.loop import Row, Step, write
from steertui.engine.memory import Memory
from steertui.engine.state import SteeringState
from steertui.model.load import Model
from steertui.model.network import Batch


def run_lanes(
    model: Model,
    started: ReplyStarted,
    state_at: Callable[[int], SteeringState],
    given: Sequence[Sequence[int]],
    begun: tuple[Batch, int] | None = None,
    memory: Memory | None = None,
) -> Iterator[Step | float]:
    """The lanes come first among the rows. The shadow is last; a sweep has none."""
    rows = [Row(started.prompt_ids, given=tokens) for tokens in given]
    if not started.sweep:
        rows.append(Row(started.prompt_ids, follows=STEERED, given=given[STEERED]))
    start, stride = (started.fork.token, started.fork.stride) if started.fork else (0, 1)

    latest: list[pushes.Push] = [{}] * len(rows)
    ended: set[int] = set()

    def steer(index: int) -> list[pushes.Push]:
        state = state_at(index)
        if index < start:  # Up to a fork all lanes are the steered one, so afterwards they differ only by what follows.
            return [pushes.steered(state)] * len(started.lanes) + [{}]
        for lane, about in enumerate(started.lanes):
            seen = started.state_for(lane, state)
            if about.kind == "steered":
                latest[lane] = pushes.steered(seen)
            elif about.kind == "control" and lane - 1 in ended:
                latest[lane] = pushes.frozen(latest[lane])
            elif about.kind == "control":
                latest[lane] = pushes.control(seen, started.options.seed, latest[lane - 1])
        return list(latest)

    keeper = memory if model.setup.fused and not started.sweep else None
    for step in write(model, rows, started.options, steer, started.chunk, start, stride, begun, keeper):
        ended.update(step.ended if isinstance(step, Step) else ())
        yield step
