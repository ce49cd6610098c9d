"""The list of sessions on a screen of its own, with a search box."""

from rich.text import Text
from textual.app import ComposeResult
from textual.screen import Screen
from textual.widgets import Input

from steertui.ui import keys
from steertui.ui.keymap import Keymap
from steertui.ui.panes.bars import Header, Hints
from steertui.ui.panes.sessions import SessionsPane
from steertui.ui.render.palette import PALETTES


class SessionListScreen(Screen[None]):
    BINDINGS = [("escape,q", "leave"), ("down", "focus_list")]
    AUTO_FOCUS = "#sessions"

    def __init__(self, keymap: Keymap) -> None:
        super().__init__()
        self._keymap = keymap
        self.sessions = SessionsPane().add_class("alone")
        placeholder = f"{keymap['search']} to search by title, first prompt, model, direction or date"
        self._search = Input(placeholder=placeholder, id="search")

    def compose(self) -> ComposeResult:
        yield from (Header(), self._search, self.sessions, Hints())

    def on_mount(self) -> None:
        self.sessions.reload()
        self.app.theme_changed_signal.subscribe(self, lambda theme: self.on_pane_resized())

    def on_pane_resized(self) -> None:
        palette = PALETTES[self.app.theme]
        self.query_one(Header).show(None, 0, Text("sessions · esc back", palette.accent), palette)
        self.query_one(Hints).show(keys.LIST_HINTS, self._keymap, palette)

    def on_input_changed(self, changed: Input.Changed) -> None:
        self.sessions.search(changed.value)

    def on_input_submitted(self) -> None:
        self.action_focus_list()

    def action_focus_list(self) -> None:
        self.set_focus(self.sessions)

    def on_sessions_pane_searched(self) -> None:
        self.set_focus(self._search)

    def action_leave(self) -> None:
        if self.focused is self._search:
            self._search.clear()
            self.action_focus_list()
        else:
            self.dismiss()
