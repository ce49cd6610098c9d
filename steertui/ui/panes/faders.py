"""The faders pane: a line for each direction, which the mouse can move."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean

from textual import events
from textual.message import Message

from steertui.directions.status import BuildStatus
from steertui.engine.lanes import STEERED
from steertui.steering.state import SteeringState
from steertui.ui.panes.pane import Pane
from steertui.ui.render.fader_line import Columns, fader_line
from steertui.ui.render.view import View

_METER_TOKENS = 8


class FadersPane(Pane, can_focus=True):
    @dataclass
    class Touched(Message):
        """A click selected a fader. A click on the track gives a `value`, and the right button sets `mute`."""

        name: str
        value: float | None = None
        mute: bool = False

    def __init__(self) -> None:
        super().__init__("Directions", "faders")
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
        if not (width := self.room):
            return
        lines = []
        for name in names:
            direction, setting, status = state.directions.get(name), state.setting(name), statuses.get(name)
            readings = _along(view, name), _share(view, name)
            lines.append(fader_line(name, direction, setting, status, *readings, name == selected, width, view.palette))
        self.put(lines)
        if selected in names and (place := (selected, len(names), self.size.height)) != self._revealed:
            self.reveal(names.index(selected))
            self._revealed = place
        self._names, self._state = names, state
        title = f"Directions · {len(names)} faders" if len(names) > self.size.height else "Directions"
        if preset:
            title += f" · preset: {preset}"
        self.caption(title, "* recommended · ░ not fluent · meter: how far the text lies along it")

    def on_mouse_down(self, event: events.MouseDown) -> None:
        point = event.get_content_offset(self)
        if not point or point.y + self.scroll_offset.y >= len(self._names):
            return
        name, columns = self._names[point.y + self.scroll_offset.y], Columns.fitting(self.room)
        if event.button == 1 and 0 <= point.x - columns.track_start <= 2 * columns.half:
            self._dragged = name
            self.capture_mouse()
            self.on_mouse_move(event)
        else:
            self.post_message(self.Touched(name, mute=event.button == 3))

    def on_mouse_move(self, event: events.MouseEvent) -> None:
        if not self._dragged:
            return
        direction = self._state.directions.get(self._dragged)
        x, setting = event.get_content_offset_capture(self).x, self._state.setting(self._dragged)
        strength = Columns.fitting(self.room).strength_at(x, direction, setting)
        self.post_message(self.Touched(self._dragged, strength))

    def on_mouse_up(self) -> None:
        self._dragged = None
        self.release_mouse()


def _share(view: View, name: str) -> float | None:
    """Give an eased fader's share at the cursor, or at the newest token of a reply that is being written."""
    if not view.reply or (view.cursor is None and not (view.running and view.reply.generating)):
        return None
    return view.reply.shares_at(view.count - 1 if view.cursor is None else view.cursor).get(name)


def _along(view: View, name: str) -> float | None:
    """Give the text's projection on a direction, as a mean of the last few tokens, since single ones jump about."""
    if not view.reply:
        return None
    shown = min(view.count, len(view.reply.ids[STEERED])) - 1
    end = shown if view.cursor is None else view.cursor + 1
    values = [view.reply.along(index).get(name) for index in range(max(0, end - _METER_TOKENS), end)]
    known = [value for value in values if value is not None]
    return round(fmean(known), 1) if known else None
