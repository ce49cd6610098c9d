"""The app: opens screens and routes between them."""

import gc
from collections.abc import Iterable
from functools import partial
from pathlib import Path
from typing import Any

from textual.app import App, SystemCommand
from textual.screen import Screen

from steertui.errors import UserError
from steertui.sessions import reader, shelf
from steertui.text import printable
from steertui.ui import keys
from steertui.ui.dialogs import Confirm, TextDialog
from steertui.ui.launch import Launch
from steertui.ui.live import LiveScreen
from steertui.ui.look import DARK, LIGHT
from steertui.ui.replay import ReplayScreen
from steertui.ui.sessions import SessionsPane


class SteerApp(App[None]):
    TITLE = "steertui"
    CSS_PATH = "style.tcss"
    BINDINGS = keys.bindings(keys.APP, priority=True)

    def __init__(self, launch: Launch) -> None:
        super().__init__()
        self._launch = launch
        # Made here, so that a bad control file is refused before the terminal is taken over.
        self.live = None if launch.browse else LiveScreen(launch)
        self.register_theme(DARK)
        self.register_theme(LIGHT)
        self.theme = DARK.name

    def on_mount(self) -> None:
        # Drawing makes many objects, and by default every dozenth frame would wait for a full collection.
        gc.set_threshold(*gc.get_threshold()[:2], 200)
        if self.live:
            self.push_screen(self.live)
        elif self._launch.session:
            self.push_screen(ReplayScreen(self._launch.session), self._quit_if_last)
        else:
            from steertui.ui.browse import BrowseScreen

            self.push_screen(BrowseScreen(), self._quit_if_last)

    def on_unmount(self) -> None:
        if self.live:
            self.live.close()

    def _quit_if_last(self, _: None) -> None:
        if not self.live:
            self.exit()

    def get_system_commands(self, screen: Screen[Any]) -> Iterable[SystemCommand]:
        for command in (*getattr(screen, "PALETTE", ()), *keys.APP):
            run = partial(self.run_action, command.action, self if command in keys.APP else screen)
            yield SystemCommand(command.title, keys.shown(command.keys), run)

    def action_help(self) -> None:
        from steertui.ui.help import HelpScreen

        if isinstance(self.screen, HelpScreen):
            self.pop_screen()
        else:
            self.push_screen(HelpScreen())

    def action_switch_theme(self) -> None:
        self.theme = LIGHT.name if self.current_theme.dark else DARK.name

    def on_sessions_pane_chosen(self, chosen: SessionsPane.Chosen) -> None:
        path, summary = chosen.entry.path, chosen.entry.summary
        try:
            if chosen.action == "open":
                self.push_screen(ReplayScreen(reader.read(path)))
            elif chosen.entry.shipped:
                raise UserError("A shipped recording can't be renamed or deleted.")
            elif chosen.action == "rename":
                self.push_screen(
                    TextDialog("Rename the session", summary.title if summary else "", partial(self._rename, path))
                )
            else:
                question = f"Delete “{summary.label[:80] if summary else path.name}” for good?"
                self.push_screen(Confirm("Delete the session", question, partial(self._delete, path)))
        except UserError as error:
            self.notify(printable(str(error)), severity="error", timeout=10, markup=False)

    def on_sessions_pane_changed(self, changed: SessionsPane.Changed) -> None:
        for screen in self.screen_stack:
            for pane in screen.query(SessionsPane):
                pane.update(changed.path)

    async def on_replay_screen_resumed(self, resumed: ReplayScreen.Resumed) -> None:
        fresh = not self.live
        self.live = self.live or LiveScreen(self._launch)
        while len(self.screen_stack) > 1 and self.screen is not self.live:
            self.pop_screen()
        if fresh:
            await self.push_screen(self.live)
        self.live.resume(resumed.session, resumed.head)

    def _rename(self, path: Path, typed: str) -> None:
        title = " ".join(typed.split())[:200]
        if self.live and self.live.feed.path == path:
            self.live.studio.retitle(title)
        else:
            shelf.rename(path, title)
            self.post_message(SessionsPane.Changed(path))

    def _delete(self, path: Path) -> None:
        if self.live and self.live.feed.path == path:
            raise UserError("This is the open chat. Start a new one with ctrl+n, then delete it.")
        shelf.delete(path)
        self.post_message(SessionsPane.Changed(path))
