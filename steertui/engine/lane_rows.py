"""Turn a reply's lanes into rows of the token loop. Generating and verifying share this, so they can't drift apart."""

from collections.abc import Callable, Collection, Iterator, Sequence

from steertui.engine.decoding.prefix_cache import Prefix, PrefixCache
from steertui.engine.decoding.token_loop import Row, Step, generate
from steertui.engine.lanes import STEERED
from steertui.engine.record.events import ReplyStarted
from steertui.model.model import Model
from steertui.steering import pushes
from steertui.steering.state import SteeringState


class LanePushes:
    """Gives each lane of one reply its push, token after token."""

    def __init__(self, started: ReplyStarted) -> None:
        self._started = started
        self._latest: list[pushes.Push] = [{}] * len(started.lanes)

    def under(self, state: SteeringState, ended: Collection[int]) -> list[pushes.Push]:
        """A control keeps its last push once the lane that it matches is among those that have `ended`."""
        started, latest, matched = self._started, self._latest, STEERED
        for number, lane in enumerate(started.lanes):
            lane_state = started.state_for(number, state)
            if lane.definition.push == "directions":
                matched, latest[number] = number, pushes.steered(lane_state)
            elif lane.definition.push == "random" and matched in ended:
                latest[number] = pushes.frozen(latest[number])
            elif lane.definition.push == "random":
                latest[number] = pushes.control(lane_state, started.options.seed, latest[matched])
        return list(latest)


def run_lanes(
    model: Model,
    started: ReplyStarted,
    state_at: Callable[[int], SteeringState],
    given: Sequence[Sequence[int]],
    prefix: Prefix | None = None,
    prefix_cache: PrefixCache | None = None,
) -> Iterator[Step | float]:
    """Run the token loop with a row for each lane, and a last row for the shadow. A sweep has no shadow."""
    rows = [Row(prompt, given=tokens) for prompt, tokens in zip(started.prompts(), given, strict=True)]
    if not started.sweep:
        rows.append(Row(started.prompt_ids, follows=STEERED, given=given[STEERED]))
    start, stride = (started.fork.token, started.fork.stride) if started.fork else (0, 1)
    lane_pushes = LanePushes(started)
    ended: set[int] = set()
    meter_layers: dict[int, set[int]] = {}

    def steer(index: int) -> list[pushes.Push]:
        state = state_at(index)
        # The pass after this one takes in this token, so that is where its meters are read.
        meter_layers[index + 1] = {direction.layer for direction in state.directions.values() if not started.sweep}
        if index < start:  # Up to a fork all lanes are the steered one, so afterwards they differ only by what follows.
            return [pushes.steered(state)] * len(started.lanes) + [{}]
        return [*lane_pushes.under(state, ended), *([] if started.sweep else [{}])]

    reuse = prefix_cache if model.setup.shares_cache and not started.sweep else None
    for step in generate(
        model,
        rows,
        started.options,
        steer,
        started.chunk,
        capture=meter_layers.pop,
        start=start,
        stride=stride,
        prefix=prefix,
        prefix_cache=reuse,
    ):
        if isinstance(step, Step):
            ended.update(step.ended)
        yield step
