"""The screen that live chat and replay share: the same panes, fed with a view."""

from abc import abstractmethod
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path

from textual.app import ComposeResult
from textual.containers import Horizontal, Vertical
from textual.screen import Screen
from textual.strip import Strip

from steertui.common import paths
from steertui.common.errors import UserError, explain
from steertui.common.text import printable
from steertui.engine.lanes import KINDS, side_kinds
from steertui.ui import keys
from steertui.ui.dialogs.form import TextDialog
from steertui.ui.keymap import Keymap
from steertui.ui.panes.bars import Header, Hints, Tabs
from steertui.ui.panes.chat import ChatPane
from steertui.ui.panes.faders import FadersPane
from steertui.ui.panes.inspector import InspectorPane
from steertui.ui.panes.side_lane import SideLanePane
from steertui.ui.panes.sweep import SweepPane
from steertui.ui.render.palette import Palette
from steertui.ui.render.view import Tint, View

FRAME_SECONDS = 1 / 30


class ChatScreenBase(Screen[None]):
    BINDINGS = keys.bindings(keys.PANES)
    HORIZONTAL_BREAKPOINTS = [(0, "-narrow"), (110, "-medium"), (170, "-wide")]
    VERTICAL_BREAKPOINTS = [(0, "-short"), (32, "-usual"), (46, "-tall")]
    ALLOW_SELECT = False

    def __init__(self, keymap: Keymap, more_tabs: Sequence[str] = ()) -> None:
        super().__init__()
        self.keymap = keymap
        self._more_tabs = more_tabs
        self.tab = side_kinds()[0]
        self.tint: Tint = "strength"
        self.header, self.hints, self.tab_bar = Header(), Hints(), Tabs()
        self.chat, self.sweep, self.faders = ChatPane(), SweepPane(), FadersPane()
        self.side_lanes = {kind: SideLanePane(kind) for kind in side_kinds()}
        self.side_lanes[self.tab].add_class("first")
        for kind, side_pane in self.side_lanes.items():
            side_pane.set_class(not KINDS[kind].usual, "absent")
        self.inspector = InspectorPane()

    @property
    @abstractmethod
    def commands(self) -> Mapping[str, Callable[[], object]]:
        """The function that runs each of the screen's commands, by the command's name in `keys`."""

    @property
    @abstractmethod
    def log_file(self) -> Path | None:
        """The log file of the session in view, if it is known."""

    @abstractmethod
    def view(self) -> View: ...

    @abstractmethod
    def draw(self) -> None: ...

    @property
    def palette(self) -> Palette:
        return Palette(self.app.theme)

    def compose_top(self) -> ComposeResult:
        yield self.header
        with Horizontal(id="top"):
            yield self.chat
            with Vertical(id="side"):
                yield from (self.tab_bar, *self.side_lanes.values(), self.inspector)
        yield self.sweep

    def on_mount(self) -> None:
        self.app.theme_changed_signal.subscribe(self, lambda theme: self.draw())

    def on_pane_resized(self) -> None:
        self.draw()

    def draw_panes(self, view: View, after: Sequence[Strip] = ()) -> None:
        tabs = self._open_tabs(view)
        if self.tab not in tabs:
            self.tab = tabs[0]
        self.set_class(view.cursor is not None, "inspecting")
        self.set_class(bool(view.reply and view.reply.started.sweep), "sweeping")
        self.set_class(self.tab == "sessions", "tab-sessions")
        for tab, pane in {**self.side_lanes, "token": self.inspector}.items():
            pane.set_class(tab == self.tab, "chosen")
        for kind, side_pane in self.side_lanes.items():
            side_pane.set_class(kind not in tabs, "absent")
        self.tab_bar.show(tabs, self.tab, self.keymap["next_tab"], view.palette)
        if self.has_class("sweeping"):
            self.sweep.show(view)
            return
        self.chat.show(view, after)
        for side_pane in self.side_lanes.values():
            side_pane.show(view)
        self.inspector.show(view)

    def pane_commands(self) -> dict[str, Callable[[], object]]:
        return {
            "scroll_up": partial(self._page, -1),
            "scroll_down": partial(self._page, 1),
            "tint": self._switch_tint,
            "copy": self._copy,
            "next_tab": self._next_tab,
            "export": self._export,
        }

    def action_run(self, command: str) -> None:
        self.attempt(self.commands[command])
        self.draw_after(command)

    def draw_after(self, command: str) -> None:
        self.draw()

    def attempt(self, action: Callable[[], object]) -> None:
        """Run an action, and show a warning if it fails in a way that the user can mend."""
        try:
            action()
        except (UserError, OSError) as error:
            self.warn(explain(error))

    def warn(self, problem: str) -> None:
        self.notify(problem, severity="error", timeout=10)

    def action_tab(self, tab: str) -> None:
        self.tab = tab
        self.draw()

    def _next_tab(self) -> None:
        tabs = self._open_tabs(self.view())
        self.tab = tabs[(tabs.index(self.tab) + 1) % len(tabs)] if self.tab in tabs else tabs[0]

    def _switch_tint(self) -> None:
        self.tint = "divergence" if self.tint == "strength" else "strength"

    def _page(self, pages: int) -> None:
        chat_panes = (self.chat, *self.side_lanes.values(), self.inspector)
        for pane in (self.sweep,) if self.has_class("sweeping") else chat_panes:
            pane.page(pages)

    def _copy(self) -> None:
        if reply := self.view().reply:
            self.app.copy_to_clipboard(printable(reply.thinking_and_answer()[1]))
            self.notify("Copied the reply.", timeout=2)

    def _export(self) -> None:
        from steertui.sessions.export import export

        def write(typed: str) -> None:
            path = paths.from_user(typed.strip()).absolute()
            if path.is_dir():
                raise UserError("Type a file's name, such as chat.html.")
            if path.exists():
                raise UserError(f"{path} exists. Choose another name.")
            export(transcript, self.log_file, path)
            self.notify(f"Wrote {path}")

        if (transcript := self.view().transcript).replies:
            name = f"steertui-{transcript.replies[0].started.time.astimezone():%Y%m%d-%H%M%S}.html"
            self.app.push_screen(TextDialog("Export: .html, .md or .csv to read, .jsonl to replay", name, write))
        else:
            self.warn("There is nothing to export yet.")

    def _open_tabs(self, view: View) -> list[str]:
        return [*view.side_kinds(), *(self._more_tabs if view.cursor is None else ["token"])]
