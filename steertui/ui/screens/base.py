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
from steertui.ui.panes.bars import Header, Hints
from steertui.ui.panes.chat import ChatPane
from steertui.ui.panes.faders import FadersPane
from steertui.ui.panes.inspector import InspectorPane
from steertui.ui.panes.side_lane import SideLanePane
from steertui.ui.panes.sweep import SweepPane
from steertui.ui.render.palette import PALETTES, Palette
from steertui.ui.render.view import Tint, View

FRAME_SECONDS = 1 / 30


class ChatScreenBase(Screen[None]):
    BINDINGS = keys.bindings(keys.PANES)
    HORIZONTAL_BREAKPOINTS = [(0, "-narrow"), (110, "-medium"), (170, "-wide")]
    VERTICAL_BREAKPOINTS = [(0, "-short"), (32, "-usual"), (46, "-tall")]
    ALLOW_SELECT = False

    def __init__(self, keymap: Keymap) -> None:
        super().__init__()
        self.keymap = keymap
        self._second_lane = ""
        """The lane that a narrow screen shows under the control, if any."""
        self.tint: Tint = "strength"
        self.header, self.hints = Header(), Hints()
        self.chat, self.sweep, self.faders = ChatPane(), SweepPane(), FadersPane()
        self.side_lanes = {kind: SideLanePane(kind) for kind in side_kinds()}
        self.side_lanes[side_kinds()[0]].add_class("first")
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
        return PALETTES[self.app.theme]

    def compose_top(self) -> ComposeResult:
        yield self.header
        with Horizontal(id="top"):
            yield self.chat
            with Vertical(id="side"):
                yield from (*self.side_lanes.values(), self.inspector)
        yield self.sweep

    def on_mount(self) -> None:
        self.app.theme_changed_signal.subscribe(self, lambda theme: self.draw())

    def on_pane_resized(self) -> None:
        self.draw()

    def draw_panes(self, view: View, after: Sequence[Strip] = ()) -> None:
        kinds = view.side_kinds()
        self.set_class(view.cursor is not None, "inspecting")
        self.set_class(bool(view.reply and view.reply.started.sweep), "sweeping")
        for kind, side_pane in self.side_lanes.items():
            side_pane.set_class(kind not in kinds, "absent")
            side_pane.set_class(kind == self._second_lane, "chosen")
        if self.has_class("sweeping"):
            self.sweep.show(view)
            return
        self.chat.show(view, after)
        more = ""
        if self.has_class("-narrow") and len(kinds) > 1 and view.cursor is None:
            more = f"{self.keymap['next_tab']} {self._next_lane(view) or f'hide {self._second_lane}'}"
        for side_pane in self.side_lanes.values():
            side_pane.show(view, more if side_pane.has_class("first") else "")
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

    def _next_lane(self, view: View) -> str:
        choices = ["", *view.side_kinds()[1:]]
        place = choices.index(self._second_lane) if self._second_lane in choices else 0
        return choices[(place + 1) % len(choices)]

    def _next_tab(self) -> None:
        self._second_lane = self._next_lane(self.view())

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
