"""The sessions pane: a list to open, search, rename and delete from."""

import threading
from dataclasses import dataclass
from datetime import date
from pathlib import Path

from rich.text import Text
from textual import events
from textual.binding import Binding
from textual.geometry import Size
from textual.message import Message
from textual.strip import Strip

from steertui.common.text import one_line
from steertui.model.sources.catalog import short_name
from steertui.sessions import index
from steertui.sessions.index import Entry
from steertui.ui import keys
from steertui.ui.panes.pane import Pane
from steertui.ui.render.lines import strips
from steertui.ui.render.palette import PALETTES, Palette


class SessionsPane(Pane, can_focus=True):
    BINDINGS = [
        Binding("up", "move(-1)"),
        Binding("down", "move(1)"),
        Binding("pageup", "move(-10)"),
        Binding("pagedown", "move(10)"),
        *keys.bindings(keys.LIST, priority=False),
    ]

    @dataclass
    class Chosen(Message):
        entry: Entry
        command: str

    class Searched(Message):
        """The user asked to search the sessions."""

    @dataclass
    class Changed(Message):
        """A session was written to, renamed or deleted."""

        path: Path

    def __init__(self) -> None:
        super().__init__("Sessions", "sessions")
        self._all_entries: list[Entry] = []
        self._query = ""
        self._cursor = 0
        self.entries: list[Entry] = []

    def reload(self) -> None:
        # This is a plain thread, since quitting would wait for one of Textual's workers.
        threading.Thread(target=lambda: self.post_message(_Listed(index.entries())), daemon=True).start()

    def update(self, path: Path) -> None:
        """List one session again, which is much quicker than listing them all."""
        others = [entry for entry in self._all_entries if entry.path != path]
        place = next((number for number, entry in enumerate(self._all_entries) if entry.path == path), 0)
        self._all_entries = [*others[:place], index.entry(path), *others[place:]] if path.exists() else others
        self.search(self._query)

    def search(self, query: str) -> None:
        self._query = query
        self.entries = [entry for entry in self._all_entries if entry.matches(query)] if query else self._all_entries
        self.virtual_size = Size(0, len(self.entries))
        self.action_move(0)

    def on__listed(self, listed: "_Listed") -> None:
        self._all_entries = listed.entries
        self.search(self._query)

    def action_move(self, rows: int) -> None:
        self._cursor = max(0, min(len(self.entries) - 1, self._cursor + rows))
        self.reveal(self._cursor)
        self.caption(f"Sessions · {len(self.entries):,}" if self.entries else "Sessions")
        self.refresh()

    def action_run(self, command: str) -> None:
        if command == "search":
            self.post_message(self.Searched())
        elif self.entries:
            self.post_message(self.Chosen(self.entries[self._cursor], command))

    def on_click(self, event: events.Click) -> None:
        if (point := event.get_content_offset(self)) and point.y + self.scroll_offset.y < len(self.entries):
            self.action_move(point.y + self.scroll_offset.y - self._cursor)
            self.action_run("open")

    def line(self, number: int) -> Strip:
        palette = PALETTES[self.app.theme]
        row = Text()
        if number < len(self.entries):
            marked = number == self._cursor and (self.has_focus or self.has_class("alone"))
            marker = ("▸" if marked else " ", palette.accent)
            row = Text.assemble(marker, _row(self.entries[number], self.room, palette))
            row.truncate(self.room, overflow="ellipsis", pad=True)
            if marked:
                row.stylize_before(palette.raised)
        elif number == 0:
            row = Text("Nothing matches." if self._query else "Each chat is logged here.", palette.muted)
        return strips([row])[0]


@dataclass
class _Listed(Message, bubble=False):
    entries: list[Entry]


def _row(entry: Entry, width: int, palette: Palette) -> Text:
    if not (summary := entry.summary):
        return Text(f"{one_line(entry.path.name)} (does not open)", palette.bad)
    time, label = summary.time.astimezone(), one_line(summary.label)
    if width < 60:
        when = f"{time:%H:%M}" if time.date() == date.today() else f"{time:%m-%d}"
        return Text.assemble((f"{entry.path.stem if entry.shipped else when:<6} ", palette.muted), label)
    when = one_line(entry.path.stem) if entry.shipped else f"{time:%Y-%m-%d %H:%M}"
    model = one_line(short_name(summary.model)).removesuffix("-Instruct")
    directions = one_line(",".join(summary.directions))
    return Text.assemble((f"{when:<17}{model:<15.14}", palette.muted), (f"{directions:<15.14}", palette.accent), label)
