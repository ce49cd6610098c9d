"""The live screen: routes keys to the mixer, the cursor and the studio, and the studio's news to the panes."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path

from rich.text import Text
from textual import events
from textual.app import ComposeResult
from textual.containers import Horizontal

from steertui.directions.status import Status
from steertui.engine.events import StateChanged, TokenWritten
from steertui.engine.requests import Ask
from steertui.engine.state import Setting
from steertui.engine.transcript import Reply, Transcript
from steertui.engine.watcher import Watcher
from steertui.errors import UserError
from steertui.sessions.reader import Session
from steertui.studio.news import Failed, Loaded, Logged, News, Overheard, Progressed, Query, Refused
from steertui.studio.studio import Studio
from steertui.ui import keys, welcome
from steertui.ui.asker import Asker
from steertui.ui.cursor import Cursor
from steertui.ui.faders import FadersPane
from steertui.ui.feed import Feed
from steertui.ui.keymap import Keymap
from steertui.ui.launch import Launch
from steertui.ui.mixer import Mixer
from steertui.ui.pace import Pace
from steertui.ui.prompt import Prompt
from steertui.ui.sessions import SessionsPane
from steertui.ui.stage import FRAME, Stage
from steertui.ui.tools import Tools
from steertui.ui.view import View

_FADER_COMMANDS = {it.name for it in keys.FADERS}


class LiveScreen(Stage):
    PALETTE: tuple[keys.Command, ...] = (*keys.CHAT, *keys.PANES, *keys.FADERS)
    BINDINGS = keys.bindings((*keys.CHAT, *keys.DESK))
    AUTO_FOCUS = "#prompt"

    def __init__(self, launch: Launch, keymap: Keymap) -> None:
        super().__init__(("control", "plain", "sessions"), keymap)
        self.choice, self.links = launch.choice, launch.links
        if launch.links:
            self.PALETTE = (*self.PALETTE, *keys.DESK)
        self.feed = Feed()
        self.studio = Studio(self.feed.queue.put, launch.extra, launch.options)
        self.steering = self.studio.steering
        self.mixer, self.cursor = Mixer(self.studio, chosen=bool(launch.extra)), Cursor(self.feed)
        self.prompt, self.sessions = Prompt(self._press, partial(self.attempt, self._enter)), SessionsPane()
        self._asker = Asker(self.studio, self.feed, self.mixer, self.cursor, keymap)
        self._tools = Tools(self, Query(launch.sae, str(launch.labels or "")))
        self._watcher = Watcher(launch.control, self.steering, self.studio.settable, self.studio.warn)
        self._drawn = self.steering.state
        self._pace, self._behind = Pace(), False
        self._queue = 0, False
        self._resuming = launch.browse

    @cached_property
    def commands(self) -> Mapping[str, Callable[[], object]]:
        mixer, cursor, asker, tools, lobby = self.mixer, self.cursor, self._asker, self._tools, self.studio.lobby
        return {
            **self.pane_commands(),
            "fader_above": partial(mixer.select_next, -1),
            "fader_below": partial(mixer.select_next, 1),
            **dict.fromkeys(("lower", "cursor_lower"), partial(mixer.nudge, -1, coarse=False)),
            **dict.fromkeys(("raise", "cursor_raise"), partial(mixer.nudge, 1, coarse=False)),
            "lower_more": partial(mixer.nudge, -1, coarse=True),
            "raise_more": partial(mixer.nudge, 1, coarse=True),
            "type_strength": self._type_strength,
            "tuned": lambda: mixer.set(mixer.tuned or mixer.setting.value),
            "zero": partial(mixer.put, Setting()),
            "zero_all": partial(self.steering.set_all, {}),
            "mode": mixer.next_mode,
            "mute": mixer.mute,
            "previous_preset": partial(mixer.step_preset, -1),
            "next_preset": partial(mixer.step_preset, 1),
            "stop": self._stop,
            "regenerate": asker.regenerate,
            "new_chat": self._new_chat,
            "branch": cursor.next_branch,
            "sessions": tools.sessions,
            "presets": tools.presets,
            "new_direction": tools.new_direction,
            "features": tools.features,
            "settings": tools.settings,
            "pick_model": tools.pick_model,
            "sweep": lambda: asker.sweep(self.prompt.text.strip()),
            "check": tools.check,
            "inspect": self._inspect,
            "previous_token": partial(cursor.move, -1),
            "next_token": partial(cursor.move, 1),
            "ten_back": partial(cursor.move, -10),
            "ten_on": partial(cursor.move, 10),
            "first_token": partial(cursor.move_to_edge, end=False),
            "last_token": partial(cursor.move_to_edge, end=True),
            "rewind": asker.rewind,
            "pause_queue": lambda: lobby.pause(not lobby.paused),
            "follow": self.feed.toggle_following,
            "links": tools.links,
        }

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        return bool(self.links) or parameters not in [(it.name,) for it in keys.DESK]

    def compose(self) -> ComposeResult:
        yield from self.compose_top()
        with Horizontal(id="bottom"):
            yield from (self.faders, self.sessions)
        yield from (self.prompt, self.hints)

    def on_mount(self) -> None:
        self.set_interval(FRAME, self._tick)
        # Importing torch holds the interpreter in bursts, so it begins after the first frame.
        self.call_after_refresh(self._begin)

    def _begin(self) -> None:
        self._watcher.start()
        self.sessions.reload()
        if not self._resuming:
            self.open(self.choice.model) if self.choice.model else self._tools.pick_model()

    def open(self, model: str) -> None:
        if self.feed.wanted:  # Strengths that suited one model's faders may break another's.
            self.steering.set_all({})
        self._new_chat()  # Even a model that is still loading may have been given a session, or a message.
        self.choice = self.feed.wanted = replace(self.choice, model=model)
        self.feed.setup = None
        self.studio.open(self.choice)

    def resume(self, session: Session, head: Reply | None) -> None:
        last = head or session.transcript.replies[0]
        if not self.feed.setup or self.feed.setup.model != last.started.setup.model:
            self.open(last.started.setup.model)
        if head:
            self.studio.options = head.started.options_to_go_on(self.studio.options)
        self.steering.set_all(last.state_at(len(last.tokens)).settings)
        self.feed.switch(session.transcript, head)
        self.studio.switch(session.path)
        self.cursor.leave()
        self.draw()

    def close(self) -> None:
        self._watcher.close()
        self.studio.close(timeout=0.5)

    # From the studio to the panes

    @property
    def log_file(self) -> Path | None:
        return self.feed.path if self.view().transcript is self.feed.transcript else None

    def view(self) -> View:
        feed, reply = self.feed, self.feed.shown
        if feed.guest and feed.guest[1].replies and self.cursor.token is None:
            (who, transcript), reply = feed.guest, feed.guest[1].replies[-1]
            title = who + " · followed" * feed.following
            return View(transcript, reply, len(reply.tokens), not all(reply.endings), None, self.tint, self.look, title)
        count = len(reply.tokens) if reply else 0
        return View(feed.transcript, reply, count, feed.running(reply), self.cursor.token, self.tint, self.look)

    def draw(self) -> None:
        view, feed, look, keymap = self.view(), self.feed, self.look, self.keymap
        self._pace.begin()
        unbuilt, width = self.steering.state.unbuilt(), max(10, self.chat.room)
        self.draw_panes(view, welcome.below(feed, unbuilt, self.links, keymap, width, look))
        self._draw_faders()
        self._behind = False
        self.header.show(feed.setup, view.reply.tokens_per_second() if view.reply else 0, self._standing(), look)
        hints = keys.DESK_HINTS if self.links else keys.CHAT_HINTS
        if self.focused is self.sessions:
            hints = (*keys.LIST_HINTS, ("stop", "back"))
        elif view.cursor is not None:
            hints = keys.CURSOR_HINTS
        elif self.has_class("sweeping"):
            hints = keys.SWEEP_HINTS
        self.hints.show(hints, keymap, look)
        advice = "Type a message" if self.links else welcome.advice(view, self.mixer, keymap)
        self.prompt.label(advice, f"Strength of {self.mixer.selected}" * self.prompt.text.startswith("="))

    def draw_after(self, command: str) -> None:
        self._draw_faders() if command in _FADER_COMMANDS else self.draw()

    def _standing(self) -> Text:
        look, lobby = self.look, self.studio.lobby
        log = Text("● logging", look.good) if self.feed.logging else Text("○ not logging", look.bad)
        waiting, paused = self._queue = len(lobby.waiting), lobby.paused
        queue = f"{'paused' if paused else 'serving'}{f' · {waiting} waiting' * bool(waiting)}   "
        return Text.assemble((queue * bool(self.links), look.warning if paused else look.muted), log)

    def _draw_faders(self) -> None:
        """A key is answered with this alone. The other panes follow at their pace."""
        state, statuses, mixer = self.steering.state, dict(self.studio.statuses), self.mixer
        mixer.include([*state.directions, *statuses])
        self.faders.show(self.view(), state, mixer.names, mixer.selected, statuses, mixer.preset_in_force)
        self._drawn, self._behind = state, True

    def _tick(self) -> None:
        news = list(self.feed.drain())
        for it in news:
            self._react(it)
        self._behind |= bool(news) or self._queue != (len(self.studio.lobby.waiting), self.studio.lobby.paused)
        urgent = not all(isinstance(it, TokenWritten | Overheard | StateChanged | Progressed | Status) for it in news)
        if urgent or (self._behind and self._pace.due()):
            self.draw()
        elif self.steering.state is not self._drawn:
            self._draw_faders()

    def _react(self, news: News) -> None:
        match news:
            case Failed(problem) | Status(problem=problem) if problem:
                self.warn(problem)
            case Status(stage="ready"):
                self.mixer.select_one_that_works()
            case Refused(request, problem):
                self.warn(problem)
                if isinstance(request, Ask) and not request.sweep and request.message not in self.prompt.text:
                    self.prompt.insert(request.message, (0, 0))
            case Loaded():
                self.mixer.relist()
            case Logged(path):
                self.app.post_message(SessionsPane.Changed(path))
            case _:
                self._tools.hear(news)

    def on_text_area_changed(self) -> None:
        self.draw()

    def on_descendant_focus(self) -> None:
        self.draw()

    def on_screen_resume(self) -> None:
        self.draw()

    # From the user

    def _press(self, key: str, empty: bool) -> bool:
        """Run the command of a key that would otherwise be typed, if it has one now."""
        inspecting = self.cursor.token is not None
        name = self.keymap.command(key, (*keys.CURSOR, *keys.FADERS) if inspecting else keys.FADERS)
        if not name or not empty or (self.focused is self.prompt and self._idle(name)):
            return False
        self.action_run(name)
        return True

    def _idle(self, command: str) -> bool:
        """A key with nothing to do begins a message."""
        if command == "zero":
            busy = self.view().running or self.feed.writing or self.cursor.token is not None
            return not (busy or self.mixer.setting.moved)
        if command in ("previous_preset", "next_preset"):
            return not self.mixer.has_presets
        return command == "tuned" and not self.mixer.tuned

    def on_key(self, event: events.Key) -> None:
        if self.focused is not self.faders:
            return
        if self._press(event.key, empty=True):
            event.stop()
        elif event.key == "enter":
            self.set_focus(self.prompt)
        elif event.is_printable and event.character:
            self.set_focus(self.prompt)
            self.prompt.insert(event.character)

    def _enter(self) -> None:
        text = self.prompt.text
        if text.startswith("="):
            self.mixer.type(text[1:])
            self.prompt.clear()
        elif text.strip():
            self._asker.send(text.strip())
            self.prompt.clear()
        elif self.cursor.token is not None:
            self._asker.rewind()
        elif not (self.feed.shown or self.feed.pending or self.links):
            self._asker.send(welcome.SUGGESTIONS[0])
        self.draw()

    def action_suggest(self, number: int) -> None:
        self.attempt(partial(self._asker.send, welcome.SUGGESTIONS[number]))
        self.draw()

    def on_faders_pane_touched(self, touched: FadersPane.Touched) -> None:
        self.mixer.select(touched.name)
        if touched.value is not None:
            self.mixer.set(touched.value)
        elif touched.mute:
            self.mixer.mute()
        self._draw_faders()

    def on_sessions_pane_searched(self) -> None:
        self._tools.sessions()

    def _type_strength(self) -> None:
        if self.prompt.text:
            raise UserError("Send or clear your message first: a strength is typed in the same box.")
        self.set_focus(self.prompt)
        self.prompt.insert("=")

    def _stop(self) -> None:
        if self.prompt.text.startswith("="):
            self.prompt.clear()
        elif self.cursor.token is None and (self.feed.pending or self.feed.running(self.feed.shown)):
            self.studio.stop()
        elif self.cursor.token is None and self.feed.guest and self.view().running:
            self.studio.lobby.stop()
        else:
            self.cursor.leave()
        self.set_focus(self.prompt)

    def _new_chat(self) -> None:
        self.feed.switch(Transcript(), None)
        self.studio.switch()
        self.cursor.leave()

    def _inspect(self) -> None:
        self.cursor.toggle()
        inspecting = self.cursor.token is not None
        # A draft in the message box would take the cursor's keys.
        self.set_focus(self.faders if inspecting and self.prompt.text else self.prompt)
        self.tab = "token" if inspecting else self.tab
