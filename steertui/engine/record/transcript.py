"""Put a session's replies together from its events. Live chat and replay both show them."""

import bisect
from dataclasses import dataclass, field

from msgspec import Raw, Struct

from steertui.engine.lanes import STEERED, well_formed
from steertui.engine.record import events
from steertui.engine.record.events import (
    Ending,
    Event,
    LaneEnded,
    Logprob,
    PromptScored,
    Reading,
    ReplyStarted,
    StateChanged,
    TokenGenerated,
)
from steertui.model.chat.thinking import Parts, parts
from steertui.steering import easing
from steertui.steering.direction import Direction
from steertui.steering.state import Setting, SteeringState


class TokenInfo(Struct, frozen=True, gc=False):
    """What is known of one step, beside each lane's token."""

    ms: int
    reading: Raw
    gains: dict[str, float] | None = None
    logprobs: tuple[Logprob | None, ...] | None = None


@dataclass(eq=False)
class Reply:
    started: ReplyStarted
    ids: list[list[int]]
    texts: list[list[str]]
    endings: list[Ending | None]
    """`ids`, `texts` and `endings` have an entry for each lane."""
    tokens: list[TokenInfo] = field(default_factory=list)
    schedule: list[tuple[int, SteeringState]] = field(default_factory=list)
    """Each state, with the first token that was generated under it."""
    off_topic: bool = False
    """Whether the judge has found that a push took the reply off its message's topic. This isn't logged."""
    prompt_logprobs: tuple[tuple[Logprob, ...], ...] | None = None
    """By lane, once the prompt has been scored."""
    _readings: dict[int, Reading | None] = field(default_factory=dict)

    @property
    def id(self) -> int:
        return self.started.id

    @property
    def first(self) -> int:
        """The first token that this reply generated itself. A branch keeps those before it."""
        return self.started.fork.token if self.started.fork else 0

    @property
    def generating(self) -> bool:
        """Whether a steered lane is still open. Side lanes may go on after that."""
        lanes = zip(self.started.lanes, self.endings, strict=True)
        return any(lane.kind == "steered" and not ending for lane, ending in lanes)

    def lane_of(self, kind: str) -> int | None:
        """Find the number of the reply's first lane of this kind, if it has one."""
        return next((number for number, lane in enumerate(self.started.lanes) if lane.kind == kind), None)

    def state_at(self, index: int) -> SteeringState:
        at = bisect.bisect_right(self.schedule, index, key=lambda entry: entry[0])
        return self.schedule[at - 1][1] if at else SteeringState()

    def acting_schedule(self) -> list[tuple[int, SteeringState]]:
        """List the states that could push. With `positions` only the first can, since the reply isn't pushed."""
        return self.schedule[:1] if self.started.options.positions else self.schedule

    def active_at(self, index: int, lane: int = STEERED) -> dict[str, Setting]:
        """Return the faders that pushed this token. Only a push on the prompt reaches the first, and with `positions`
        there is no other push."""
        options = self.started.options
        pushed = options.pushes_prompt if index == 0 else not options.positions
        if not pushed:
            return {}
        active = self.started.state_for(lane, self.state_at(index)).active()
        gains = self.gains_at(index)
        return {name: setting for name, setting in active.items() if gains.get(name, 1)}

    def swept_setting(self, lane: int) -> Setting:
        """Find the setting that the swept direction has in one lane of a sweep."""
        return self.started.state_for(lane, self.state_at(0)).setting(self.started.sweep or "")

    def gains_at(self, index: int) -> dict[str, float]:
        """Look up this token's gain for each fader that varies."""
        return (self.tokens[index].gains if 0 <= index < len(self.tokens) else None) or {}

    def ease_by(self, easer: easing.Easer, index: int) -> None:
        """Pass a token's reading to an easer. That of the steered lane's last token changes no push."""
        goes_on = index + 1 < len(self.ids[STEERED]) or self.endings[STEERED] not in ("end", "limit", "context")
        if goes_on and index < len(self.ids[STEERED]) and (reading := self.reading(index)):
            easer.add(self.ids[STEERED][index], reading.surprise, reading.along, self.state_at(index - 1).directions)

    def reading(self, index: int) -> Reading | None:
        if index not in self._readings and 0 <= index < len(self.tokens):
            self._readings[index] = events.unpacked(self.tokens[index].reading)
        return self._readings.get(index)

    def along(self, index: int) -> dict[str, float]:
        """Find a token's projections. They are known one step after it was generated, when the shadow takes it in."""
        reading = self.reading(index + 1)
        return reading.along if reading else {}

    def pushed_by(self, index: int) -> bool:
        """Say whether any fader was pushing at or before this token."""
        return any(state.active() for first, state in self.schedule if first <= index)

    def used(self) -> list[str]:
        """List the directions that pushed, in the order in which they first did."""
        names = [name for _, state in self.acting_schedule() for name in state.active()]
        return list(dict.fromkeys([self.started.sweep, *names] if self.started.sweep else names))

    def text(self, lane: int = STEERED, count: int | None = None) -> str:
        return "".join(self.texts[lane][:count])

    def parts(self, text: str, lane: int = STEERED, growing: bool = False) -> Parts:
        """Find the thinking and the answer in a lane's text. While that is `growing`, or if a reply that thinks was
        cut off, a half-written marker at its end belongs to neither."""
        started = self.started
        cut_off = started.options.thinking and started.markers is not None and self.endings[lane] != "end"
        return parts(text, started.markers or "think", started.starts_thinking, growing or cut_off)

    def thinking_and_answer(self, lane: int = STEERED, growing: bool = False) -> tuple[str, str]:
        text = self.text(lane)
        thinking, answer = self.parts(text, lane, growing)
        return text[thinking].strip(), text[answer]

    def whole_answer(self, lane: int = STEERED) -> str:
        """Return a lane's answer with the prefill that it goes on from."""
        return self.started.options.prefill + self.thinking_and_answer(lane)[1]

    def tokens_per_second(self, count: int | None = None) -> float:
        """Compute the steps per second after the first, which waits for the prefill. Each step advances every lane."""
        last = len(self.tokens[:count]) - 1
        if last < self.first:
            return 0.0
        elapsed = self.tokens[last].ms - self.tokens[self.first].ms
        return 1000 * max(1, last - self.first) / max(1, elapsed or self.tokens[last].ms)


class Transcript:
    """Replies form a tree: regenerating or rewinding gives a reply a sibling, and keeps the old one."""

    def __init__(self) -> None:
        self.replies: list[Reply] = []
        self.directions: dict[str, Direction] = {}

    def apply(self, event: Event) -> None:
        """Add an event, or raise ValueError if it can't follow the ones before it."""
        if isinstance(event, TokenGenerated):
            self._add_token(self._last_reply(), event)
        elif isinstance(event, Direction):
            earlier = next(iter(self.directions.values()), event)
            lengths = {len(part.vector) for part in (*earlier.parts(), *event.parts())}
            lengths |= {len(event.feature.encoder)} if event.feature else set()
            if not event.vector or len(event.vector) % 4 or len(lengths) > 1:
                raise ValueError(f"the vector of {event.name} has the wrong length")
            self.directions = {**self.directions, event.name: event}
        elif isinstance(event, ReplyStarted):
            self.replies.append(self._new_reply(event))
        elif isinstance(event, StateChanged):
            reply = self._last_reply()
            if event.index != len(reply.tokens):
                raise ValueError(f"a state for token {event.index} stands before token {len(reply.tokens)}")
            reply.schedule.append((event.index, SteeringState(event.settings, self.directions)))
        elif isinstance(event, PromptScored):
            reply = self._last_reply()
            if [*map(len, event.logprobs)] != [len(reply.started.prompt_ids) - 1] * len(reply.ids):
                raise ValueError("the log-probabilities are not given for each lane and each token of the prompt")
            reply.prompt_logprobs = event.logprobs
        else:
            self._end_lane(self._last_reply(), event)

    def path(self, reply: Reply | None) -> list[Reply]:
        """List the turns that lead to a reply, and the reply itself."""
        turns = []
        while reply:
            turns.append(reply)
            reply = self.parent(reply)
        return turns[::-1]

    def history(self, reply: Reply) -> list[tuple[str, str]]:
        """List the (message, answer) pairs of the conversation, up to and including a reply."""
        turns = self.path(reply)
        return [*turns[0].started.history, *((turn.started.message, turn.whole_answer()) for turn in turns)]

    def parent(self, reply: Reply) -> Reply | None:
        return None if reply.started.parent is None else self.replies[reply.started.parent]

    def branches(self, reply: Reply) -> list[Reply]:
        """List all the replies at this point of the conversation, this one included."""
        parent = reply.started.parent
        return [other for other in self.replies if other.started.parent == parent and not other.started.sweep]

    def latest(self, under: Reply | None = None) -> Reply | None:
        """Find the newest reply that continues `under`, or the newest of all. Sweeps continue nothing."""
        family = {under.id if under else None}
        newest = under
        for reply in self.replies:
            if reply.started.parent in family and not reply.started.sweep:
                family.add(reply.id)
                newest = reply
        return newest

    def _last_reply(self) -> Reply:
        if not self.replies:
            raise ValueError("no reply has started")
        return self.replies[-1]

    def _new_reply(self, started: ReplyStarted) -> Reply:
        if started.id != len(self.replies):
            raise ValueError(f"reply {started.id} stands where reply {len(self.replies)} should")
        if started.parent is not None and started.parent >= started.id:
            raise ValueError(f"the reply continues reply {started.parent}, which isn't there")
        lanes = started.lanes
        if not well_formed(lanes, bool(started.sweep)) or (started.sweep and started.fork):
            raise ValueError("the reply's lanes are neither the usual ones nor those of a sweep")
        reply = Reply(started, [[] for _ in lanes], [[] for _ in lanes], [None] * len(lanes))
        if fork := started.fork:
            if fork.reply >= started.id or fork.token > len(self.replies[fork.reply].ids[STEERED]):
                raise ValueError(f"the reply branches at token {fork.token} of reply {fork.reply}, which isn't there")
            trunk = self.replies[fork.reply]
            reply.ids = [trunk.ids[STEERED][: fork.token] for _ in lanes]
            reply.texts = [trunk.texts[STEERED][: fork.token] for _ in lanes]
            reply.tokens = trunk.tokens[: fork.token]
            reply.schedule = [entry for entry in trunk.schedule if entry[0] < fork.token]
        return reply

    @staticmethod
    def _add_token(reply: Reply, token: TokenGenerated) -> None:
        if token.index != len(reply.tokens):
            raise ValueError(f"token {token.index} stands where token {len(reply.tokens)} should")
        if not len(token.ids) == len(token.texts) == len(reply.ids):
            raise ValueError(f"the token is not given for each of the {len(reply.ids)} lanes")
        if not all(0 <= gain <= 1 for gain in (token.gains or {}).values()):
            raise ValueError("a fader's gain is not from 0 to 1")
        events.unpacked(token.reading)  # This finds a damaged reading now, while its line is known.
        reply.tokens.append(TokenInfo(token.ms, token.reading, token.gains, token.logprobs))
        for lane, token_id in enumerate(token.ids):
            if token_id is not None:
                if len(reply.ids[lane]) != token.index:
                    raise ValueError(f"lane {lane} goes on after a gap")
                reply.ids[lane].append(token_id)
                reply.texts[lane].append(token.texts[lane])

    @staticmethod
    def _end_lane(reply: Reply, ended: LaneEnded) -> None:
        if ended.lane >= len(reply.endings):
            raise ValueError(f"the reply has no lane {ended.lane}")
        reply.endings[ended.lane] = ended.reason


def describe(ending: Ending | None) -> str:
    """Return the words to show under a lane that ended this way. None stands for a lane that the log leaves open."""
    return {
        "end": "",
        "limit": "reached the token limit",
        "context": "the context is full; the next turn drops the oldest ones",
        "stopped": "stopped",
        "cut": "cut short",
        "error": "ended by an error",
        None: "interrupted",
    }[ending]
