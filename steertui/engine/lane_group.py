"""Drive the lanes of one prompt, with their shadow and their easing. A chat runs one group, and a batch runs many."""

import math
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial

from steertui.engine.lanes import STEERED, PushKind
from steertui.engine.record.events import Ending, ReplyStarted
from steertui.model.backends.interface import Floats, Logprobs, Sampled
from steertui.steering import meter, pushes
from steertui.steering.direction import Direction
from steertui.steering.easing import Easer
from steertui.steering.pushes import Push
from steertui.steering.state import SteeringState


@dataclass(eq=False)
class Row:
    """One sequence of the batch: a lane, or a shadow."""

    prompt: tuple[int, ...]
    push: PushKind = "none"
    seed: int = 0
    """The seed of a random push."""
    own_state: Callable[[SteeringState], SteeringState] = lambda state: state
    """How the lane's steering state differs from its group's."""
    given: Sequence[int] = ()
    """Tokens to take in place of its own choices, for as long as they last."""
    alternatives: set[int] = field(default_factory=set)
    follows: "Row | None" = None
    """`RowQuery` explains these two."""
    ids: list[int] = field(default_factory=list)
    """The tokens that it is fed. After its end, that is its last one over and over."""
    ending: Ending | None = None
    sampled: Sampled = field(init=False)
    hidden: Mapping[int, Floats] = field(init=False)
    """These two are what the latest pass gave: its token, and the outputs of the captured layers."""

    @property
    def live(self) -> bool:
        return not (self.follows or self).ending

    def add(self, sampled: Sampled, hidden: Mapping[int, Floats]) -> None:
        self.sampled, self.hidden = sampled, hidden
        last = (self.ids or self.prompt)[-1]
        self.ids.append(sampled.token if self.live and sampled.token is not None else last)


@dataclass(frozen=True)
class ShadowReading:
    steered: Logprobs | None
    shadow: Logprobs
    divergence: float
    along: dict[str, float]
    """Each meter's reading of the token before."""


@dataclass(frozen=True)
class Step:
    """What one forward pass gave a group."""

    index: int
    sampled: Mapping[int, Sampled]
    tokens: Mapping[int, int]
    """These two have each lane that generated a token."""
    ended: Mapping[int, Ending]
    gains: dict[str, float]
    reading: ShadowReading | None
    """There is none without a shadow, after the steered lane has ended, or if the shadow has overflowed."""


def surprise(logprobs: Logprobs) -> float:
    """Turn a log-probability into a surprise in nats. It is 99 at most, which also stands for an overflow."""
    return round(min(99.0, -logprobs.value), 3)


class LaneGroup:
    def __init__(
        self,
        lanes: Sequence[Row],
        state_at: Callable[[int], SteeringState],
        easer: Easer,
        alternatives: int | None = None,
        logged_gains: Sequence[dict[str, float]] = (),
        stride: int = 1,
    ) -> None:
        """`state_at` is asked once for each token, for as long as a steered lane is open.

        With `alternatives` the first lane has a shadow, which lists that many likeliest tokens. The first tokens take
        their gains from `logged_gains`. A branch's lanes come with the `ids` that it keeps, read `stride` at a time.
        """
        self.lanes, self.rows, self.stride = lanes, list(lanes), stride
        self._state_at, self._easer, self._logged_gains = state_at, easer, logged_gains
        self._alternatives, self._start = alternatives, len(lanes[STEERED].ids)
        if alternatives is not None:
            steered = lanes[STEERED]
            steered.alternatives |= {alternatives} - {0}
            self.rows.append(Row(steered.prompt, alternatives={alternatives}, follows=steered, ids=[*steered.ids]))
        self.meters: Mapping[str, Direction] = {}
        """The directions along which the shadow's next pass is read."""
        self.tokens: list[list[int]] = [[*lane.ids] for lane in lanes]
        """What each lane has generated."""
        self._state, self._gains = SteeringState(), dict[str, float]()
        self._pushes: dict[Row, Push] = {row: {} for row in self.rows}
        self._pushes_are_for: object = None

    @classmethod
    def of_reply(
        cls,
        started: ReplyStarted,
        state_at: Callable[[int], SteeringState],
        alternatives: int | None,
        easer: Easer | None = None,
        given: Sequence[Sequence[int]] = (),
        logged_gains: Sequence[dict[str, float]] = (),
    ) -> "LaneGroup":
        """Make the group of a planned or logged reply. `given` has each lane's tokens, as far as they are known."""
        lanes, fork = [], started.fork
        for number, (lane, prompt) in enumerate(zip(started.lanes, started.prompts(), strict=True)):
            row = Row(prompt, lane.definition.push, started.options.seed, partial(started.state_for, number))
            row.given = tuple(given[number]) if given else ()
            row.ids = list(row.given[: fork.token if fork else 0])
            row.alternatives = set() if started.logprobs is None else {started.logprobs}
            lanes.append(row)
        if started.sweep:  # It has no shadow, so no token has a gain.
            alternatives, logged_gains = None, [{}] * started.options.max_tokens
        return cls(lanes, state_at, easer or started.easer(), alternatives, logged_gains, fork.stride if fork else 1)

    @property
    def done(self) -> bool:
        return all(lane.ending for lane in self.lanes)

    def pushes(self, index: int) -> Mapping[Row, Push]:
        """Work out each row's push for the token of this index."""
        if self._alternatives is not None:  # A pass takes in the token before, so it reads that token's directions.
            self.meters = self._state.directions
        if not index or any(lane.push == "directions" and lane.live for lane in self.lanes):
            self._state = self._state_at(index)
        logged = self._logged_gains
        self._gains = logged[index] if index < len(logged) else self._state.gains(self._easer, index)
        if index < self._start:  # Up to a fork all lanes are the steered one, so they differ only by what follows it.
            return self._pushes | dict.fromkeys(self.lanes, pushes.steered(self._state.with_gains(self._gains)))
        if (needed := (self._state, self._gains, [lane.live for lane in self.lanes])) != self._pushes_are_for:
            self._update_pushes(self._state.with_gains(self._gains))
            self._pushes_are_for = needed
        return self._pushes

    def take(self, index: int, end_tokens: Collection[int], limit: Ending | None) -> Step:
        """Take in what a pass gave the rows. `limit` says why there is no room for another token, if there isn't."""
        live = {number: lane for number, lane in enumerate(self.lanes) if lane.live}
        tokens = {number: token for number, lane in live.items() if (token := lane.sampled.token) is not None}
        for number, lane in live.items():
            lane.ending = "error" if number not in tokens else "end" if tokens[number] in end_tokens else limit
        for number, token in tokens.items():
            self.tokens[number].append(token)
        reading = self._reading() if STEERED in tokens else None
        if reading and self.lanes[STEERED].live:  # The side lanes keep the steered lane's last push.
            self._easer.add(tokens[STEERED], surprise(reading.shadow), reading.along, self.meters)
        ended = {number: lane.ending for number, lane in live.items() if lane.ending}
        return Step(index, {number: live[number].sampled for number in tokens}, tokens, ended, self._gains, reading)

    def _update_pushes(self, state: SteeringState) -> None:
        """A control matches the nearest steered lane before it, and keeps its last push once that has ended."""
        matched = None
        for lane in self.lanes:
            if lane.push == "directions":
                matched, self._pushes[lane] = lane, pushes.steered(lane.own_state(state))
            elif lane.push == "random" and matched and matched.ending:
                self._pushes[lane] = pushes.frozen(self._pushes[lane])
            elif lane.push == "random":
                real = self._pushes[matched] if matched else None
                self._pushes[lane] = pushes.control(lane.own_state(state), lane.seed, real)

    def _reading(self) -> ShadowReading | None:
        if (count := self._alternatives) is None:
            return None
        steered, shadow = self.lanes[STEERED], self.rows[-1]
        if math.isnan(shadow.sampled.logprobs[count].value):
            return None
        along = {name: meter.level(it, shadow.hidden[it.layer]) for name, it in self.meters.items()}
        of_steered = steered.sampled.logprobs.get(count)
        return ShadowReading(of_steered, shadow.sampled.logprobs[count], shadow.sampled.divergence, along)
