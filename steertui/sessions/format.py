"""Define the lines of a session file that are not events. docs/session-format.md describes them all."""

from datetime import datetime
from typing import TypeAlias

from msgspec import Struct

from steertui.engine.record.events import Event
from steertui.engine.record.transcript import Transcript

VERSION = 4
"""Each format so far only adds fields. `earlier_formats.py` says what an absent one stands for."""


class Header(Struct, frozen=True, tag="session"):
    format: int
    steertui: str


class Summary(Struct, frozen=True, tag="summary"):
    """A line that follows each reply, so that listing sessions needs only the end of each file. The last one counts."""

    time: datetime
    model: str
    prompt: str
    directions: tuple[str, ...]
    title: str = ""

    @property
    def label(self) -> str:
        return self.title or self.prompt


LogLine: TypeAlias = Header | Summary | Event


def summarise(transcript: Transcript, title: str) -> Summary:
    first = transcript.replies[0].started
    used = dict.fromkeys(name for reply in transcript.replies for name in reply.used())
    return Summary(first.time, first.setup.model, first.message[:200], tuple(used), title)
