"""The app, which opens the screens and routes messages between them."""

import gc
import os
from collections.abc import Iterable
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any

from textual.app import SystemCommand
from textual.binding import Binding
from textual.screen import Screen

from steertui.common import notices
from steertui.common.errors import UserError
from steertui.sessions import index, reader
from steertui.ui import keys
from steertui.ui.dialogs.form import TextDialog, YesNoDialog
from steertui.ui.dialogs.help import HelpDialog
from steertui.ui.guarded_app import GuardedApp
from steertui.ui.keymap import Keymap
from steertui.ui.launch import Launch
from steertui.ui.panes.sessions import SessionsPane
from steertui.ui.render.palette import DARK, TERMINAL, THEMES
from steertui.ui.screens.live import LiveScreen
from steertui.ui.screens.replay import ReplayScreen
from steertui.ui.screens.session_list import SessionListScreen


class SteerApp(GuardedApp):
    TITLE = "steertui"
    CSS_PATH = "style.tcss"
    BINDINGS = [
        *(Binding(command.keys, command.name, priority=True, id=command.name) for command in keys.APP),
        Binding("ctrl+c", "quit", priority=True),
    ]

    def __init__(self, launch: Launch, keymap: Keymap | None = None, theme: str = "auto") -> None:
        # Otherwise Textual answers NO_COLOR with shades of grey, in which the terminal's own colours are all black.
        super().__init__(ansi_color="NO_COLOR" in os.environ or None)
        self._launch, self._keys = launch, keymap or Keymap()
        self._closing_steps = ExitStack()
        # The screen is made here, so that a bad control file is refused before the terminal is taken over.
        self.live = None if launch.browse else LiveScreen(launch, self._keys)
        for own_theme in THEMES.values():
            self.register_theme(own_theme)
        if theme == "auto":
            theme = DARK.name if self.console.color_system in ("truecolor", "256") else TERMINAL.name
        self.theme = TERMINAL.name if self.no_color else theme

    def on_mount(self) -> None:
        # Drawing makes many objects, and by default one frame in a dozen would wait for a full collection.
        gc.set_threshold(*gc.get_threshold()[:2], 200)
        self.set_keymap({name: ",".join(new_keys) for name, new_keys in self._keys.changed.items()})
        self._closing_steps.enter_context(notices.sent_to(partial(self.notify, timeout=20)))
        if self.live:
            self.push_screen(self.live)
        elif self._launch.session:
            self.push_screen(ReplayScreen(self._launch.session, self._keys), self._quit_if_last)
        else:
            self.push_screen(SessionListScreen(self._keys), self._quit_if_last)

    def on_unmount(self) -> None:
        if self.live:
            self.live.close()
        self._closing_steps.close()

    def _quit_if_last(self, _: None) -> None:
        if not self.live:
            self.exit()

    def get_system_commands(self, screen: Screen[Any]) -> Iterable[SystemCommand]:
        on_screen = {command: (f"run({command.name!r})", screen) for command in getattr(screen, "COMMAND_PALETTE", ())}
        on_app = {command: (command.name, self) for command in keys.APP[1:]}  # The first opens the palette itself.
        for command, action in (on_screen | on_app).items():
            shortcuts = "  ".join(self._keys.keys_of(command.name))
            yield SystemCommand(command.title, shortcuts, partial(self.run_action, *action))

    def action_help(self) -> None:
        if isinstance(self.screen, HelpDialog):
            self.pop_screen()
        else:
            self.push_screen(HelpDialog(self._keys))

    def action_theme(self) -> None:
        names = [TERMINAL.name] if self.no_color else list(THEMES)
        self.theme = names[(names.index(self.theme) + 1) % len(names)]

    def on_sessions_pane_chosen(self, chosen: SessionsPane.Chosen) -> None:
        path, summary = chosen.entry.path, chosen.entry.summary
        try:
            if chosen.command == "open":
                self.push_screen(ReplayScreen(reader.read(path), self._keys))
            elif chosen.entry.shipped:
                raise UserError("A shipped recording can't be renamed or deleted.")
            elif chosen.command == "rename":
                title = summary.title if summary else ""
                self.push_screen(TextDialog("Rename the session", title, partial(self._rename, path)))
            else:
                question = f"Delete “{summary.label[:80] if summary else path.name}” for good?"
                self.push_screen(YesNoDialog("Delete the session", question, partial(self._delete, path)))
        except UserError as error:
            self.notify(str(error), severity="error", timeout=10)

    def on_sessions_pane_changed(self, changed: SessionsPane.Changed) -> None:
        for screen in self.screen_stack:
            for pane in screen.query(SessionsPane):
                pane.update(changed.path)

    async def on_replay_screen_resumed(self, resumed: ReplayScreen.Resumed) -> None:
        is_new = not self.live
        self.live = self.live or LiveScreen(self._launch, self._keys)
        while len(self.screen_stack) > 1 and self.screen is not self.live:
            self.pop_screen()
        if is_new:
            await self.push_screen(self.live)
        self.live.resume(resumed.session, resumed.head)

    def _rename(self, path: Path, typed: str) -> None:
        title = " ".join(typed.split())[:200]
        if self.live and self.live.live_state.path == path:
            self.live.service.retitle(title)
        else:
            index.rename(path, title)
            self.post_message(SessionsPane.Changed(path))

    def _delete(self, path: Path) -> None:
        if self.live and self.live.live_state.path == path:
            raise UserError(f"This is the open chat. Start a new one with {self._keys['new_chat']}, then delete it.")
        index.delete(path)
        self.post_message(SessionsPane.Changed(path))
