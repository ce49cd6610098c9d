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

    def push(lane: int, state: SteeringState) -> pushes.Push:
        kind, state = started.lanes[lane].kind, started.state_for(lane, state)
        if kind == "plain":
            return {}
        return pushes.steered(state) if kind == "steered" else pushes.control(state, started.options.seed)

    def steer(index: int) -> list[pushes.Push]:
        state, count = state_at(index), len(started.lanes)
        # Up to a fork all lanes are the steered one, so that afterwards they differ only by what follows.
        lanes = [pushes.steered(state)] * count if index < start else [push(lane, state) for lane in range(count)]
        return lanes + [{}] * (len(rows) - count)

    return write(
        model, rows, started.options, steer, started.chunk, start, stride, begun, None if started.sweep else memory
    )
