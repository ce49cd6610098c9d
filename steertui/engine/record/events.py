"""Define the token loop's events. Each is also one line of the session log: see docs/session-format.md."""

from datetime import datetime
from typing import Annotated, Literal, TypeAlias

from msgspec import Meta, Raw, Struct, field, json, structs

from steertui.engine.lanes import Lane
from steertui.engine.options import Options
from steertui.model.chat.messages import Tool, ToolChat
from steertui.model.chat.thinking import Markers
from steertui.model.sampling_settings import SamplingName
from steertui.model.setup import Setup
from steertui.scoring.fluency import Breakdown
from steertui.steering.direction import Direction
from steertui.steering.easing import USUAL, Easer, Easing
from steertui.steering.state import Setting, SteeringState

Count: TypeAlias = Annotated[int, Meta(ge=0, lt=2**31)]
Size: TypeAlias = Annotated[int, Meta(ge=1, lt=2**31)]
Alternatives: TypeAlias = Annotated[int, Meta(ge=0, le=20)]
Ending: TypeAlias = Literal["end", "limit", "context", "stopped", "cut", "error"]


class Fork(Struct, frozen=True):
    """The point at which a branch leaves another reply. It keeps that reply's steered tokens before `token`."""

    reply: Count
    token: Count
    stride: Size
    """How many of the kept tokens each forward pass took in."""


class Asked(Struct, frozen=True):
    """What the asked lane read: the request that followed the message, and its whole prompt."""

    request: str
    prompt_ids: Annotated[tuple[Count, ...], Meta(min_length=1)]


class ReplyStarted(Struct, frozen=True, tag="reply"):
    id: Count
    time: datetime
    parent: Count | None
    """The reply of the turn before."""
    message: str
    options: Options
    setup: Setup
    prompt_ids: Annotated[tuple[Count, ...], Meta(min_length=1)]
    chunk: Size
    """How many tokens each forward pass of the prefill took in, over all its rows."""
    left_out: Count
    """How many of the first turns didn't fit in the context."""
    starts_thinking: bool
    lanes: Annotated[tuple[Lane, ...], Meta(min_length=1, max_length=64)]
    sweep: str | None = None
    fork: Fork | None = None
    history: tuple[tuple[str, str], ...] = ()
    """The messages and replies that came with a first turn, through the API."""
    reused: Count = 0
    """How many of the prompt's tokens came from an earlier shadow's cache."""
    steertui: str = ""
    """The version that generated the reply. Formats 1 and 2 didn't record it."""
    markers: Markers | None = None
    """The markers that set the thinking apart. Without this field, only `<think>` tags were known."""
    not_given: tuple[SamplingName, ...] = ()
    """The settings in `options` that were filled in, since the user had not given them."""
    asked: Asked | None = None
    """This is None if no lane asks, or if there was nothing to ask for."""
    tool_chat: ToolChat | None = None
    """What the template was given, in a chat with tools. `history` and `message` then hold the same in plain words."""
    ids_given: bool = False
    """Whether `prompt_ids` came as they are, through the API. `message` is then their text."""
    logprobs: Alternatives | None = None
    """If the tokens' log-probabilities are logged, how many of the likeliest tokens come with each."""
    scores_prompt: bool = False
    """Whether those of the prompt's tokens are logged too."""
    easing: Easing = USUAL
    prompt_version: int = 1
    """The way in which the prompt was made from the conversation. See `PROMPT_VERSION`."""

    @property
    def tools(self) -> tuple[Tool, ...]:
        """The tools that the model was offered."""
        return self.tool_chat.tools if self.tool_chat else ()

    def easer(self) -> Easer:
        return Easer(self.easing, self.options.temperature, self.options.pushes_prompt)

    def prompts(self) -> list[tuple[int, ...]]:
        """List each lane's prompt."""
        asked = self.asked
        return [asked.prompt_ids if asked and lane.definition.asks else self.prompt_ids for lane in self.lanes]

    def longest_prompt(self) -> int:
        """Return the length of the prompt that decides when the context is full."""
        return max(map(len, self.prompts()))

    def caption(self, lane: Lane) -> str:
        """Return the words beside a lane's title. For the asked lane they are its request."""
        if lane.definition.asks:
            return self.asked.request if self.asked else "nothing to ask for, so the same"
        return lane.definition.caption

    def requested_options(self) -> Options:
        """Return the options as the user gave them, so that another turn or another model fills them in anew."""
        return structs.replace(self.options, **dict.fromkeys(self.not_given))

    def next_turn_options(self) -> Options:
        """Leave out the options that the app has no setting to show, or to turn off."""
        return self.requested_options().changed(prefill="", positions=(), frequency_penalty=0.0, presence_penalty=0.0)

    def state_for(self, lane: int, state: SteeringState) -> SteeringState:
        """Return the state as one lane sees it. In a sweep, each has its own strength of the swept direction."""
        strength = self.lanes[lane].strength
        if self.sweep is None or strength is None:
            return state
        mode = state.setting(self.sweep).definition
        keeps_mode = mode.takes_strength and not mode.gain  # There is no shadow for a gain to go by.
        return state.with_settings({self.sweep: Setting(strength, mode=mode.name if keeps_mode else "add")})


class StateChanged(Struct, frozen=True, tag="state"):
    """From this token on, the reply is generated under these settings."""

    index: Count
    settings: dict[str, Setting]


class Reading(Struct, frozen=True, gc=False):
    """What the shadow says about one token of the steered lane."""

    divergence: float
    """KL of the steered next-token distribution from the shadow's, in nats."""
    surprise: float
    """The token's negative log-probability to the shadow."""
    steered: tuple[tuple[str, float], ...]
    shadow: tuple[tuple[str, float], ...]
    """The likeliest tokens and their probabilities, before any penalty or temperature."""
    along: dict[str, float]
    """How far the token before this one lies along each direction, in class gaps from the midpoint."""
    breakdown: Breakdown | None


_NO_READING = Raw(b"null")
_READINGS: json.Decoder[Reading | None] = json.Decoder(Reading | None)


def packed(reading: Reading | None) -> Raw:
    return Raw(json.encode(reading)) if reading else _NO_READING


def unpacked(reading: Raw) -> Reading | None:
    return _READINGS.decode(reading)


class Logprob(Struct, frozen=True, array_like=True, gc=False):
    """A token's log-probability in its own lane, before any penalty or temperature."""

    value: float
    top: tuple[tuple[Count, float], ...]
    """The likeliest tokens in its place, with theirs."""


class PromptScored(Struct, frozen=True, tag="prompt"):
    logprobs: tuple[tuple[Logprob, ...], ...]
    """By lane, that of each of the prompt's tokens but the first."""


class TokenGenerated(Struct, frozen=True, tag="token", gc=False, omit_defaults=True):
    index: Count
    ms: Count
    """The milliseconds since the reply started."""
    ids: tuple[Count | None, ...]
    """Each lane's token, or None for a lane that has ended."""
    texts: tuple[str, ...]
    reading: Raw = _NO_READING
    """It stays packed until shown: as objects, readings would be most of a long session's memory and opening time."""
    gains: dict[str, float] | None = field(default=None, name="shares")
    """The factor on the strength of each fader that varies."""
    logprobs: tuple[Logprob | None, ...] | None = None
    """Each lane's, if the reply asks for them."""


class LaneEnded(Struct, frozen=True, tag="end"):
    lane: Count
    reason: Ending


Event: TypeAlias = Direction | ReplyStarted | StateChanged | PromptScored | TokenGenerated | LaneEnded
