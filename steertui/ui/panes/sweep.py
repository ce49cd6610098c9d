"""The sweep pane: one prompt at several strengths, each beside its random control."""

import itertools
from collections.abc import Iterator, Sequence

from rich.segment import Segment
from rich.style import Style
from textual.strip import Strip

from steertui.engine.record.transcript import Reply
from steertui.sessions import tint
from steertui.ui.panes.pane import Pane
from steertui.ui.render.lane import LaneDrawing
from steertui.ui.render.lines import paragraph
from steertui.ui.render.view import View

_MIN_COLUMN_WIDTH = 20
_GAP = 3


class SweepPane(Pane):
    def __init__(self) -> None:
        super().__init__("Sweep", "sweep")
        self._drawings: tuple[Reply, list[LaneDrawing]] | None = None

    def show(self, view: View) -> None:
        reply, palette = view.reply, view.palette
        if not (self.room and reply and (name := reply.started.sweep)):
            return
        lanes = reply.started.lanes
        if not self._drawings or self._drawings[0] is not reply:
            self._drawings = reply, [LaneDrawing(reply, lane) for lane in range(len(lanes))]
        pairs = len(lanes) // 2
        across = self.room >= pairs * (_MIN_COLUMN_WIDTH + _GAP) - _GAP  # If not, each strength gets a row.
        columns = pairs if across else 2
        width = (self.room + _GAP) // columns - _GAP
        cells = []
        for number, (lane, drawing) in enumerate(zip(lanes, self._drawings[1], strict=True)):
            strength = reply.swept_setting(number)
            label, style = f"{name} {strength}", palette.ink(tint.colour(name))
            if lane.kind != "steered":
                label, style = f"random {strength}", palette.muted
            cells.append(paragraph(label, width, style + Style(bold=True)) + drawing.draw(view, width))
        rows = [cells[0::2], cells[1::2]] if across else [cells[i : i + 2] for i in range(0, len(cells), 2)]
        divider = Strip([Segment(" │ ", palette.faint)])
        rule = Strip([Segment("─┼─".join(["─" * width] * columns), palette.faint)])
        lines = [line for row in rows for line in (rule, *_side_by_side(row, width, divider))]
        self.put(lines[1:])  # The first row needs no rule above it.
        others = "".join(f" with {other} {setting}" for other, setting in reply.active_at(1).items() if other != name)
        self.caption(f"Sweep{others} · {reply.started.message[:200]}", "pgup pgdn scroll")


def _side_by_side(cells: Sequence[list[Strip]], width: int, divider: Strip) -> Iterator[Strip]:
    for lines in itertools.zip_longest(*cells, fillvalue=Strip([])):
        parts = [part for line in lines for part in (divider, line.adjust_cell_length(width, Style()))]
        yield Strip.join(parts[1:])  # The first cell needs no divider before it.
