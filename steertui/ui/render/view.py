"""What the panes show at one instant. Live chat and replay differ only in how they make one."""

from dataclasses import dataclass
from itertools import pairwise
from statistics import fmean, median
from typing import Literal

from steertui.engine.lanes import STEERED, chosen_kinds
from steertui.engine.record.transcript import Reply, Transcript
from steertui.ui.render.palette import Palette

Tint = Literal["strength", "divergence"]

_SPEED_TOKENS = 40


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
    title: str = "Steered chat"
    next_lanes: tuple[str, ...] | None = None
    """The lanes that the user has chosen for the next reply, if not the usual ones."""
    holdup: str = ""
    """Why the reply stands still, if it is held back."""

    @property
    def tokens_per_second(self) -> float:
        """The speed of the last tokens in view. A gap many times the usual one was a pause, and is left out."""
        if not self.reply:
            return 0.0
        tokens = self.reply.tokens[max(self.reply.first, self.count - _SPEED_TOKENS) : self.count]
        if not (gaps := [max(1, after.ms - before.ms) for before, after in pairwise(tokens)]):
            return 0.0
        longest = 5 * median(gaps)
        return 1000 / fmean(gap for gap in gaps if gap <= longest)

    def side_kinds(self) -> tuple[str, ...]:
        """List the side lanes that get a pane: those of the reply, or else those that the next one will have."""
        if self.reply and not self.reply.started.sweep:
            return tuple(lane.kind for lane in self.reply.started.lanes[STEERED + 1 :])
        return chosen_kinds(self.next_lanes)[STEERED + 1 :]
