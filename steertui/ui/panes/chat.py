"""The chat pane: the conversation that leads to the reply in view."""

from collections.abc import Sequence

from rich.style import Style
from textual.strip import Strip

from steertui.common.text import counted
from steertui.engine.lanes import STEERED
from steertui.engine.transcript import Reply
from steertui.ui.panes.pane import Pane
from steertui.ui.render.lane import CURSOR, LaneDrawing
from steertui.ui.render.lines import paragraph, said
from steertui.ui.render.palette import Palette
from steertui.ui.render.view import View

_MORE_LINES = 200
_BREAKDOWNS = {"loop": "⚠ the reply is looping", "salad": "⚠ the reply is breaking up"}


class ChatPane(Pane):
    def __init__(self) -> None:
        super().__init__("Chat", "chat", follow=True)
        self._more = 0
        self._arrived: int | None = None
        """How many lines the reply in view had when it came into view."""
        self._hidden = 0
        self._reply: Reply | None = None
        self._cursor: int | None = None
        self._drawings: dict[Reply, LaneDrawing] = {}
        self._openings: dict[tuple[Reply, int, Palette, int], list[Strip]] = {}

    def show(self, view: View, after: Sequence[Strip] = ()) -> None:
        """`after` goes below the last turn."""
        if not (width := self.room):
            return
        changed, self._reply = view.reply is not self._reply, view.reply
        if changed:
            self._more, self._arrived, self._openings = 0, None, {}
        oldest = next(iter(self._drawings), None)
        turns = self._last_turns(view, width)
        lines = (
            paragraph(f"↑ {counted(self._hidden, 'earlier turn')}", width, view.palette.muted) if self._hidden else []
        )
        start = added = 0
        for reply, drawn in turns.items():
            added = len(lines) if reply is oldest else added
            lines += [Strip([])] * bool(lines) + self._opening(view, reply, width)
            start = len(lines)
            lines += drawn
        self.put([*lines, *[Strip([])] * bool(lines and after), *after])
        if self._more and oldest in turns and oldest is not next(iter(turns)):  # What was in sight stays in place.
            self.go_to(added - 1)

        if view.cursor is not None and (changed or view.cursor != self._cursor):
            marked = (y for y in range(start, len(lines)) if any(_is_cursor(it.style) for it in lines[y]))
            if (line := next(marked, None)) is not None:
                self.reveal(line)
        elif changed:
            self.go_to(self.max_scroll_y)
        self._cursor = view.cursor

        shown = min(view.count, len(view.reply.ids[STEERED])) if view.reply else 0
        reading = view.reply and view.reply.reading(shown - 1 if view.cursor is None else view.cursor)
        warning = _BREAKDOWNS[reading.breakdown] if reading and reading.breakdown else ""
        self.caption(view.title + " · tinted by divergence" * (view.tint == "divergence"), warning)

    def watch_scroll_y(self, old_value: float, new_value: float) -> None:
        super().watch_scroll_y(old_value, new_value)
        if new_value == 0 < old_value and self._hidden:
            self.earlier()

    def earlier(self) -> None:
        self._more = len(self.lines) + _MORE_LINES
        self.post_message(self.Resized())

    def page(self, pages: int) -> None:
        if pages < 0 and self.scroll_y == 0 and self._hidden:
            self.earlier()
        super().page(pages)

    def _last_turns(self, view: View, width: int) -> dict[Reply, list[Strip]]:
        """The reply in view, after enough turns to fill the pane, and more once the user has scrolled up."""
        path, turns, room = view.transcript.path(view.reply), {}, self.size.height + self._more
        while path and room > 0:
            reply = path.pop()
            if reply not in self._drawings:
                self._drawings[reply] = LaneDrawing(reply, STEERED)
            turns[reply] = self._drawings[reply].draw(view, width)
            if reply is view.reply:  # What it adds later mustn't push out a turn that the user is reading.
                self._arrived = len(turns[reply]) if self._arrived is None else self._arrived
                room -= min(self._arrived, len(turns[reply]))
            else:
                room -= len(turns[reply]) + len(self._opening(view, reply, width))
        self._hidden, self._drawings = len(path), {it: self._drawings[it] for it in reversed(turns)}
        return dict(reversed(turns.items()))

    def _opening(self, view: View, reply: Reply, width: int) -> list[Strip]:
        """The user's message, and what is worth knowing before reading the reply."""
        palette, started = view.palette, reply.started
        key = (reply, width, palette, len(view.transcript.replies))
        if key not in self._openings:
            before = view.transcript.parent(reply)
            lines = []
            if started.options.system != (before.started.options.system if before else ""):
                lines += said("system", started.options.system or "(none)", width, palette)
            if started.left_out:
                full = f"The context is full: the model no longer sees the first {counted(started.left_out, 'turn')}."
                lines += paragraph(full, width, palette.warning)
            for asked, replied in started.history:
                lines += [*said("you", asked, width, palette), *said("given", replied, width, palette)]
            lines += said("you", started.message, width, palette)
            branches, note = view.transcript.branches(reply), ""
            if len(branches) > 1 and reply in branches:
                note = f"‹ branch {branches.index(reply) + 1} of {len(branches)} ›"
                note += f" from token {reply.first}" * bool(started.fork)
            self._openings[key] = lines + paragraph(note, width, palette.muted)
        return self._openings[key]


def _is_cursor(style: Style | None) -> bool:
    return bool(style and style.reverse and style.meta == CURSOR.meta)
