"""What the panes show at one instant. Live chat and replay differ only in how they make one."""

from dataclasses import dataclass
from typing import Literal

from steertui.engine.lanes import STEERED, chosen_kinds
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
    next_lanes: tuple[str, ...] | None = None
    """The lanes that the user has chosen for the next reply, if not the usual ones."""

    def side_kinds(self) -> tuple[str, ...]:
        """Give the side lanes that get a pane: those of the reply, or else those that the next one will have."""
        if self.reply and not self.reply.started.sweep:
            return tuple(lane.kind for lane in self.reply.started.lanes[STEERED + 1 :])
        return chosen_kinds(self.next_lanes)[STEERED + 1 :]
