"""The faders pane: a line for each direction, which the mouse can move."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean

from rich.cells import cell_len
from textual import events
from textual.content import Content
from textual.message import Message
from textual.strip import Strip
from textual.style import Style

from steertui.common.text import one_line
from steertui.directions.status import BuildStatus
from steertui.engine.lanes import STEERED
from steertui.runtime.fader_status import RECOMMENDED_MARK, fader_status
from steertui.steering import fader_order
from steertui.steering.fader import Fader
from steertui.steering.state import SteeringState
from steertui.ui.panes.pane import Pane
from steertui.ui.render.fader_line import UNFLUENT_MARK, Columns, fader_line
from steertui.ui.render.view import View

_METER_TOKENS = 8
_ROWS_FOR_THE_REST = 13
"""The rows of the screen that the pane never grows into."""
_SIGNS = {
    "up to": "up to: less as the trait shows",
    UNFLUENT_MARK: f"{UNFLUENT_MARK} may garble the reply",
    RECOMMENDED_MARK: f"{RECOMMENDED_MARK} recommended",
}


def faders_in_view(
    names: Sequence[str], in_use: Collection[str], rows: int, top: int, reveal: str | None
) -> tuple[list[str], int]:
    """Choose the faders for so many rows. Those in use stay, and the others scroll through the rows that are left.

    `top` counts the others that are scrolled away. It changes as far as it must to show `reveal`, and is given back.
    """
    pinned = [name for name in names if name in in_use][: rows - 1]
    others, free = [name for name in names if name not in pinned], rows - len(pinned)
    if reveal in others:
        top = max(others.index(reveal) - free + 1, min(top, others.index(reveal)))
    top = max(0, min(top, len(others) - free))
    chosen = {*pinned, *others[top : top + free]}
    return [name for name in names if name in chosen], top


class FadersPane(Pane, can_focus=True):
    @dataclass
    class Touched(Message):
        """A click selected a fader. A click on the track gives a `value`, and the right button sets `mute`."""

        name: str
        value: float | None = None
        mute: bool = False

    def __init__(self) -> None:
        super().__init__("Faders", "faders")
        self._top = 0
        self._heading: object = None
        self._names: Sequence[str] = ()
        self._state = SteeringState()
        self._revealed: object = None
        self._dragged: str | None = None

    def focus_on_click(self) -> bool:
        return False  # Typing goes on where it was.

    def show(
        self,
        view: View,
        state: SteeringState,
        names: Sequence[str],
        selected: str | None,
        statuses: Mapping[str, BuildStatus],
        preset: str = "",
    ) -> None:
        if not (width := self.room) or not self.parent:
            return
        in_use = fader_order.in_use(state) & set(names)
        self.parent.styles.min_height = max(0, min(len(in_use) + 3, self.screen.size.height - _ROWS_FOR_THE_REST))
        place = selected, selected in in_use, tuple(names), self.size.height
        reveal, self._revealed = selected if place != self._revealed else None, place
        self._names, self._top = faders_in_view(names, in_use, self.size.height, self._top, reveal)
        self._state, lines, explanation = state, [], ""
        for name in self._names:
            fader = Fader.of(state, name)
            status = fader_status(fader, statuses.get(name), _gain(view, name))
            lines.append(fader_line(name, fader, status, _along(view, name), name == selected, width, view.palette))
            if name == selected:
                explanation = status.explanation
        self.put(lines)

        title = "Faders" + (f" · {len(self._names)} of {len(names)}" if len(self._names) < len(names) else "")
        if out_of_view := in_use - set(self._names):
            title += f" · {len(out_of_view)} more in use"
        if preset:
            title += f" · preset: {preset}"
        self._label(one_line(title), _legend(one_line(explanation), lines, width - 4), Columns.fitting(width))

    def _label(self, title: str, legend: str, columns: Columns) -> None:
        """Put the title in the border, with the columns' headings beside it, since no row can be spared for them."""
        edge, colour = self.styles.border_top
        if (heading := (title, legend, columns, edge, colour)) == self._heading:
            return
        self._heading, content = heading, Content(title)
        if (gap := columns.value_end - len("  strength") - 2 - cell_len(title)) > 0:
            rule = ("━" if edge == "heavy" else "─") * gap
            content = Content.assemble(title, " ", (rule, Style(foreground=colour, bold=False)))
            content += Content.styled(" strength  text leans", "not bold")
        self.border_title, self.border_subtitle = content, Content(legend)

    def on_mouse_scroll_down(self) -> None:
        self._top += 1
        self.post_message(self.Resized())

    def on_mouse_scroll_up(self) -> None:
        self._top -= 1
        self.post_message(self.Resized())

    def on_mouse_down(self, event: events.MouseDown) -> None:
        point = event.get_content_offset(self)
        if not point or point.y >= len(self._names):
            return
        name, columns = self._names[point.y], Columns.fitting(self.room)
        if event.button == 1 and 0 <= point.x - columns.track_start <= 2 * columns.half:
            self._dragged = name
            self.capture_mouse()
            self.on_mouse_move(event)
        else:
            self.post_message(self.Touched(name, mute=event.button == 3))

    def on_mouse_move(self, event: events.MouseEvent) -> None:
        if self._dragged:
            x, fader = event.get_content_offset_capture(self).x, Fader.of(self._state, self._dragged)
            self.post_message(self.Touched(self._dragged, Columns.fitting(self.room).strength_at(x, fader)))

    def on_mouse_up(self) -> None:
        self._dragged = None
        self.release_mouse()


def _legend(explanation: str, lines: Sequence[Strip], room: int) -> str:
    """Follow the selected fader's explanation with the other signs that the lines show, as far as they fit."""
    parts = [explanation] if explanation else []
    for sign, meaning in _SIGNS.items():
        is_needed = sign not in explanation and any(sign in line.text for line in lines)
        if is_needed and len(" · ".join([*parts, meaning])) <= room:
            parts.append(meaning)
    return " · ".join(parts)


def _gain(view: View, name: str) -> float | None:
    """Look up a fader's gain at the cursor, or at the newest token of a reply that is being written."""
    if not view.reply or (view.cursor is None and not (view.running and view.reply.generating)):
        return None
    return view.reply.gains_at(view.count - 1 if view.cursor is None else view.cursor).get(name)


def _along(view: View, name: str) -> float | None:
    """Average the text's projection on a direction over the last few tokens, since single ones jump about."""
    if not view.reply:
        return None
    shown = min(view.count, len(view.reply.ids[STEERED])) - 1
    end = shown if view.cursor is None else view.cursor + 1
    values = [view.reply.along(index).get(name) for index in range(max(0, end - _METER_TOKENS), end)]
    known = [value for value in values if value is not None]
    return round(fmean(known), 1) if known else None
