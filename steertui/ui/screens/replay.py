"""The replay screen: a logged session in the same panes, under a playhead."""

import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path

from rich.text import Text
from textual.app import ComposeResult
from textual.containers import Horizontal
from textual.message import Message

from steertui.common.text import one_line
from steertui.engine.lanes import STEERED
from steertui.engine.record.transcript import Reply
from steertui.sessions.player import Player
from steertui.sessions.reader import Session
from steertui.ui import keys
from steertui.ui.keymap import Keymap
from steertui.ui.panes.bars import Timeline
from steertui.ui.render.view import View
from steertui.ui.screens.base import FRAME_SECONDS, ChatScreenBase

_SCRUB_STEPS = 40


class ReplayScreen(ChatScreenBase):
    COMMAND_PALETTE = (*keys.REPLAY, *keys.PANES)
    BINDINGS = keys.bindings(keys.REPLAY)
    AUTO_FOCUS = ""

    @dataclass
    class Resumed(Message):
        session: Session
        head: Reply | None

    def __init__(self, session: Session, keymap: Keymap) -> None:
        super().__init__(keymap)
        self.session = session
        self.player = Player(session.transcript)
        self.timeline = Timeline()
        self._inspecting = False
        self._last_tick = time.monotonic()
        used = (name for reply in session.transcript.replies for name in reply.used())
        self._names = list(dict.fromkeys([*used, *session.transcript.directions]))

    @cached_property
    def commands(self) -> Mapping[str, Callable[[], object]]:
        player, stride = self.player, max(5, self.player.last // _SCRUB_STEPS)
        return {
            **self.pane_commands(),
            "play": player.toggle,
            "step_back": partial(player.step, -1),
            "step_on": partial(player.step, 1),
            "scrub_back": lambda: player.seek(player.position - stride),
            "scrub_on": lambda: player.seek(player.position + stride),
            "to_start": partial(player.seek, 0),
            "to_end": partial(player.seek, player.last),
            "previous_change": partial(player.jump, player.changes, forward=False),
            "next_change": partial(player.jump, player.changes, forward=True),
            "previous_turn": partial(player.jump, player.turns, forward=False),
            "next_turn": partial(player.jump, player.turns, forward=True),
            "slower": partial(player.change_speed, -1),
            "faster": partial(player.change_speed, 1),
            "inspect": self._inspect,
            "resume": self._resume,
            "leave": self.dismiss,
        }

    def compose(self) -> ComposeResult:
        yield from self.compose_top()
        with Horizontal(id="bottom"):
            yield self.faders
        yield from (self.timeline, self.hints)

    def on_mount(self) -> None:
        self._last_tick = time.monotonic()
        self.set_interval(FRAME_SECONDS, self._tick)
        if self.session.notice:
            self.notify(one_line(self.session.notice), severity="warning", timeout=10)

    @property
    def log_file(self) -> Path:
        return self.session.path

    def view(self) -> View:
        reply, count = self.player.reply, self.player.count
        cursor = max(0, min(count, len(reply.ids[STEERED])) - 1) if self._inspecting else None
        return View(self.session.transcript, reply, count, count < len(reply.tokens), cursor, self.tint, self.palette)

    def draw(self) -> None:
        view, reply, count = self.view(), self.player.reply, self.player.count
        self.draw_panes(view)
        state = reply.state_at(max(reply.first, count - 1))
        self.faders.show(view, state, [name for name in self._names if name in state.directions], None, {})
        name = one_line(self.session.title or self.session.path.stem)[:30]
        status = Text(f"replay · {name}", view.palette.accent)
        self.header.show(reply.started.setup, view.tokens_per_second, status, view.palette)
        self.timeline.show(self.player, view.palette)
        self.hints.show(keys.REPLAY_HINTS, self.keymap, view.palette)

    def _tick(self) -> None:
        now, before = time.monotonic(), self.player.position
        self.player.advance(now - self._last_tick if self.is_active else 0.0)
        self._last_tick = now
        if self.player.position != before:
            self.draw()

    def on_timeline_scrubbed(self, scrubbed: Timeline.Scrubbed) -> None:
        self.player.seek(round(scrubbed.progress * self.player.last))
        self.draw()

    def _inspect(self) -> None:
        self._inspecting = not self._inspecting
        if self._inspecting:
            self.player.playing = False

    def _resume(self) -> None:
        reply = self.player.reply
        head = self.session.transcript.parent(reply) if reply.started.sweep else reply
        self.post_message(self.Resumed(self.session, head))
