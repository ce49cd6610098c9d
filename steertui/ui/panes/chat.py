"""The chat pane: the conversation that leads to the reply in view."""

from collections.abc import Sequence

from rich.style import Style
from textual.strip import Strip

from steertui.common.text import counted
from steertui.engine.lanes import STEERED
from steertui.engine.record.transcript import Reply
from steertui.ui.panes.pane import Pane
from steertui.ui.render.lane import CURSOR, LaneDrawing
from steertui.ui.render.lines import message_lines, paragraph
from steertui.ui.render.palette import Palette
from steertui.ui.render.view import View

_MORE_LINES = 200
_BREAKDOWNS = {"loop": "⚠ the reply is looping", "salad": "⚠ the reply is breaking up"}


class ChatPane(Pane):
    def __init__(self) -> None:
        super().__init__("Steered chat", "chat", follow=True)
        self._extra_lines = 0
        self._initial_height: int | None = None
        """How many lines the reply in view had when it came into view."""
        self._hidden_turns = 0
        self._reply: Reply | None = None
        self._token_cursor: int | None = None
        self._drawings: dict[Reply, LaneDrawing] = {}
        self._openings: dict[tuple[Reply, int, Palette, int], list[Strip]] = {}

    def show(self, view: View, after: Sequence[Strip] = ()) -> None:
        """Show the conversation, with the lines of `after` below its last turn."""
        if not (width := self.room):
            return
        is_new_reply = view.reply is not self._reply
        if is_new_reply:
            self._reply = view.reply
            self._extra_lines, self._initial_height, self._openings = 0, None, {}
        oldest = next(iter(self._drawings), None)
        turns = self._last_turns(view, width)
        hidden = self._hidden_turns
        lines = paragraph(f"↑ {counted(hidden, 'earlier turn')}", width, view.palette.muted) if hidden else []
        reply_start = oldest_start = 0
        for reply, drawn in turns.items():
            if reply is oldest:
                oldest_start = len(lines)
            if lines:
                lines.append(Strip([]))
            lines += self._opening(view, reply, width)
            reply_start = len(lines)
            lines += drawn
        self.put([*lines, Strip([]), *after] if lines and after else [*lines, *after])
        if self._extra_lines and oldest in turns and oldest is not next(iter(turns)):
            self.go_to(oldest_start - 1)  # Earlier turns were added above, and what was in sight must stay in place.

        if view.cursor is not None and (is_new_reply or view.cursor != self._token_cursor):
            marked = (y for y in range(reply_start, len(lines)) if any(_is_cursor(part.style) for part in lines[y]))
            if (line := next(marked, None)) is not None:
                self.reveal(line)
        elif is_new_reply:
            self.go_to(self.max_scroll_y)
        self._token_cursor = view.cursor

        shown = min(view.count, len(view.reply.ids[STEERED])) if view.reply else 0
        reading = view.reply and view.reply.reading(shown - 1 if view.cursor is None else view.cursor)
        warning = _BREAKDOWNS[reading.breakdown] if reading and reading.breakdown else ""
        if view.reply and view.reply.off_topic:
            warning = warning or "⚠ the reply has left the question"
        warning = view.holdup or warning
        self.caption(f"{view.title} · tint: shift in odds" if view.tint == "divergence" else view.title, warning)

    def watch_scroll_y(self, old_value: float, new_value: float) -> None:
        super().watch_scroll_y(old_value, new_value)
        if new_value == 0 < old_value and self._hidden_turns:
            self._show_earlier_turns()

    def _show_earlier_turns(self) -> None:
        self._extra_lines = len(self.lines) + _MORE_LINES
        self.post_message(self.Resized())

    def page(self, pages: int) -> None:
        if pages < 0 and self.scroll_y == 0 and self._hidden_turns:
            self._show_earlier_turns()
        super().page(pages)

    def _last_turns(self, view: View, width: int) -> dict[Reply, list[Strip]]:
        """Draw the reply in view, after enough turns to fill the pane, or more once the user has scrolled up."""
        path = view.transcript.path(view.reply)
        room = self.size.height + self._extra_lines
        turns = {}
        while path and room > 0:
            reply = path.pop()
            if reply not in self._drawings:
                self._drawings[reply] = LaneDrawing(reply, STEERED)
            turns[reply] = self._drawings[reply].draw(view, width)
            if reply is view.reply:  # What it adds later mustn't push out a turn that the user is reading.
                self._initial_height = len(turns[reply]) if self._initial_height is None else self._initial_height
                room -= min(self._initial_height, len(turns[reply]))
            else:
                room -= len(turns[reply]) + len(self._opening(view, reply, width))
        self._hidden_turns = len(path)
        self._drawings = {reply: self._drawings[reply] for reply in reversed(turns)}
        return dict(reversed(turns.items()))

    def _opening(self, view: View, reply: Reply, width: int) -> list[Strip]:
        """Draw the user's message, and what is worth knowing before reading the reply."""
        palette, started = view.palette, reply.started
        key = (reply, width, palette, len(view.transcript.replies))
        if key not in self._openings:
            parent = view.transcript.parent(reply)
            lines = []
            if started.options.system != (parent.started.options.system if parent else ""):
                lines += message_lines("system", started.options.system or "(none)", width, palette)
            if started.left_out:
                full = f"The context is full: the model no longer sees the first {counted(started.left_out, 'turn')}."
                lines += paragraph(full, width, palette.warning)
            for message, answer in started.history:
                lines += message_lines("you", message, width, palette) + message_lines("given", answer, width, palette)
            lines += message_lines("you", started.message, width, palette)
            if started.options.prefill:
                lines += message_lines("start", started.options.prefill, width, palette)
            branches = view.transcript.branches(reply)
            note = ""
            if len(branches) > 1 and reply in branches:
                note = f"‹ branch {branches.index(reply) + 1} of {len(branches)} ›"
                note += f" from token {reply.first}" if started.fork else ""
            self._openings[key] = lines + paragraph(note, width, palette.muted)
        return self._openings[key]


def _is_cursor(style: Style | None) -> bool:
    return bool(style and style.reverse and style.meta == CURSOR.meta)
