"""Define what a user can ask the model to generate."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime
from typing import TypeAlias

from steertui.engine.options import DEFAULTS, Options
from steertui.model.chat.messages import ToolChat
from steertui.steering.state import Setting


@dataclass(frozen=True)
class ReplySweep:
    name: str
    strengths: tuple[float, ...]


@dataclass(frozen=True)
class MessageRequest:
    message: str
    options: Options = DEFAULTS
    parent: int | None = None
    """The reply of the turn before."""
    moves: Mapping[int, Mapping[str, Setting]] = field(default_factory=dict)
    """Fader moves to make just before the token of each index."""
    sweep: ReplySweep | None = None
    history: tuple[tuple[str, str], ...] = ()
    """Messages and replies that a first turn is said to follow. They must all fit."""
    tool_chat: ToolChat | None = None
    """The same chat with its tools, for a template that has them."""
    prompt_ids: tuple[int, ...] = ()
    """A prompt to take as it is. `message` is then its text."""
    logprobs: int | None = None
    scores_prompt: bool = False
    """`ReplyStarted` explains these two."""
    now: datetime | None = None
    """This stands in for the clock, for a template that holds the date."""


@dataclass(frozen=True)
class RewindRequest:
    """A request to generate a reply again from one of its tokens on."""

    reply: int
    token: int


Request: TypeAlias = MessageRequest | RewindRequest
