"""What the checks share: a fresh runtime with one fader, a request, and the way to fail."""

from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from typing import Any

from steertui.concepts import concept_files
from steertui.engine.options import DEFAULTS
from steertui.engine.record.events import Event
from steertui.engine.record.transcript import Reply
from steertui.engine.requests import MessageRequest
from steertui.model.model import Model
from steertui.runtime.runtime import Runtime
from steertui.steering.state import Setting

FADER = concept_files.FIRST
STRONG = Setting(8.0)
"""A push that is well past the fluent range, so that it shows on any model."""
_MESSAGE = "Describe a rainy Monday morning in the city."
_TOKENS = 24


class BrokenPromiseError(Exception):
    """A check saw something that its promise rules out."""


def expect(holds: object, otherwise: str) -> None:
    if not holds:
        raise BrokenPromiseError(otherwise)


@contextmanager
def fresh_runtime(model: Model, on_event: Callable[[Event], None] = lambda event: None) -> Iterator[Runtime]:
    """Open a runtime with an empty session and the fader at 0. The first one builds the fader's direction."""
    runtime = Runtime(model, on_event=on_event)
    with closing(runtime.conversation):
        runtime.directions.require(FADER)
        yield runtime


def request(message: str = _MESSAGE, **options: Any) -> MessageRequest:
    """Ask for a short reply under the default options. The loop guard is off, so only a push can change a lane."""
    return MessageRequest(message, DEFAULTS.changed(max_tokens=_TOKENS, loop_guard=1.0, **options))


def generate_at(runtime: Runtime, setting: Setting, asked: MessageRequest | None = None) -> Reply:
    runtime.steering.set({FADER: setting})
    return runtime.generate(asked or request())


def lane_ids(reply: Reply, kind: str) -> list[int]:
    lane = reply.lane_of(kind)
    if lane is None:
        raise BrokenPromiseError(f"A reply has no {kind} lane.")
    return reply.ids[lane]
