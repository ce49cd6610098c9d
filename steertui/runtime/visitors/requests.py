"""Define the visitors' requests and the updates that they get. No update says anything of the faders."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, TypeAlias

from steertui.engine.record.transcript import Reply
from steertui.model.chat.messages import ToolCall, ToolChat
from steertui.steering.state import Setting


@dataclass(frozen=True)
class Waiting:
    place: int
    """The place in the queue, where 1 is next."""


@dataclass(frozen=True)
class TokenLogprob:
    token: bytes
    logprob: float | None
    """A prompt's first token has none."""
    top: tuple[tuple[bytes, float], ...]
    offset: int
    """Where a completion's token starts, in characters from the start of its prompt."""


@dataclass(frozen=True)
class TextAdded:
    text: str
    logprobs: tuple[TokenLogprob, ...] = ()


@dataclass(frozen=True)
class Ended:
    reason: Literal["stop", "length", "tool_calls"]
    prompt_tokens: int
    reply_tokens: int
    calls: tuple[ToolCall, ...] = ()


@dataclass(frozen=True)
class PromptEnded:
    """One of a request's several prompts has its answer, and the next one follows."""

    ended: Ended


@dataclass(frozen=True)
class Rejected:
    problem: str
    too_long: bool = False
    parameter: str | None = None
    """If the request itself is at fault, the API's parameter that is. An empty one stands for the prompt."""


Update: TypeAlias = Waiting | TextAdded | PromptEnded | Ended | Rejected


@dataclass(eq=False)
class Visitor:
    """One conversation, with a session of its own."""

    kind: Literal["visitor", "API"]
    owner: str
    """Requests of one owner may share a cache."""
    number: int = 0
    """The queue gives it when it first takes a request of theirs, so a refusal uses none up."""
    path: Path | None = None
    turns: int = 0
    message: str = ""
    outcome: Literal["left the queue", "answered", "stopped", "failed"] = "left the queue"
    """What became of the latest message, once it has no place in the queue."""
    reply: Reply | None = None
    """The latest reply, for as long as the desk lists this visitor."""

    def __str__(self) -> str:
        return f"{'Visitor' if self.kind == 'visitor' else 'API request'} {self.number}"


@dataclass(eq=False)
class VisitorRequest:
    visitor: Visitor
    message: str
    notify: Callable[[Update], None]
    history: tuple[tuple[str, str], ...] = ()
    """The earlier messages and replies, which count only if the request starts a session."""
    options: Mapping[str, Any] = field(default_factory=dict)
    """The options in which it differs from the desk's."""
    settings: Mapping[str, Setting] | None = None
    """The request's own faders. With None it follows the desk's."""
    stops: Sequence[str] = ()
    gone: bool = False
    tool_chat: ToolChat | None = None
    """The chat with its tools, if it has any, or calls of them. `history` and `message` say the same in plain words."""
    must_call: bool = False
    prompts: Sequence[str | tuple[int, ...]] = ()
    """Texts or tokens to continue, each by itself. With them, `message` is only what the desk lists."""
    echo: bool = False
    generates: bool = True
    """Whether anything is wanted after the prompts."""
    logprobs: int | None = None
    """If log-probabilities are wanted, how many of the likeliest tokens come with each."""
    lane: str = "steered"
    """The kind of lane whose reply is sent."""
    id: str = ""
    """The name that the visitor's page gave the message."""
    rank: float = math.inf
    """Its place before a restart, if it had one. The queue is sorted by this, and then by arrival."""


def sendable_text(text: str, stops: Sequence[str], final: bool) -> tuple[str, bool]:
    """Cut a growing text to what may be sent, and say whether it has reached a stop string. A partial one waits."""
    if positions := [at for stop in stops if (at := text.find(stop)) >= 0]:
        return text[: min(positions)], True
    partial = (length for stop in stops for length in range(1, len(stop)) if not final and text.endswith(stop[:length]))
    return text[: len(text) - max(partial, default=0)], False
