"""What the panes show at one instant. Live chat and replay differ only in how they make one."""

from dataclasses import dataclass
from typing import Literal

from steertui.engine.transcript import Reply, Transcript
from steertui.ui.render.palette import Palette

Tint = Literal["strength", "divergence"]


@dataclass(frozen=True)
class View:
    transcript: Transcript
    reply: Reply | None
    count: int
    """How many of the reply's tokens are shown."""
    running: bool
    """Whether more of the reply is to come."""
    cursor: int | None
    tint: Tint
    palette: Palette
    title: str = "Chat"
