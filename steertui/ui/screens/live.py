"""The live screen, which routes keys to the faders, the cursor and the service, and service events to the panes."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING

from rich.text import Text
from textual import events, on
from textual.app import ComposeResult
from textual.containers import Horizontal
from textual.widgets import TextArea

from steertui.directions.status import BuildStatus
from steertui.engine.record.events import LaneEnded, ReplyStarted, StateChanged, TokenGenerated
from steertui.engine.record.transcript import Reply, Transcript
from steertui.engine.requests import MessageRequest
from steertui.runtime import service_events
from steertui.runtime.service import Service
from steertui.sessions.earlier_formats import resumed_options
from steertui.sessions.reader import Session
from steertui.steering.control_watcher import ControlWatcher
from steertui.steering.state import Setting
from steertui.ui import keys
from steertui.ui.keymap import Keymap
from steertui.ui.launch import Launch
from steertui.ui.live_chat import guidance
from steertui.ui.live_chat.fader_controls import FaderControls
from steertui.ui.live_chat.frame_pacer import FramePacer
from steertui.ui.live_chat.message_recall import MessageRecall
from steertui.ui.live_chat.pace_controls import PaceControls
from steertui.ui.live_chat.request_sender import RequestSender
from steertui.ui.live_chat.state import LiveState
from steertui.ui.live_chat.token_cursor import TokenCursor
from steertui.ui.panes.faders import FadersPane
from steertui.ui.panes.message_box import MessageBox
from steertui.ui.panes.sessions import SessionsPane
from steertui.ui.render.view import View
from steertui.ui.screens.base import FRAME_SECONDS, ChatScreenBase
from steertui.ui.screens.composer import Composer
from steertui.ui.screens.session_list import SessionListScreen

if TYPE_CHECKING:
    from steertui.ui.dialogs.router import DialogRouter

_FADER_COMMANDS = {command.name for command in keys.FADERS}
# These events come in streams, so they wait for the frame pacer. Any other event is drawn at once.
_PACED_EVENTS = (TokenGenerated, service_events.VisitorEvent, StateChanged, service_events.Progressed, BuildStatus)


class LiveScreen(ChatScreenBase):
    COMMAND_PALETTE: tuple[keys.Command, ...] = (*keys.CHAT, keys.EDIT_MESSAGE, *keys.PACE, *keys.PANES, *keys.FADERS)
    BINDINGS = keys.bindings((*keys.CHAT, *keys.DESK))
    AUTO_FOCUS = "#prompt"

    def __init__(self, launch: Launch, keymap: Keymap) -> None:
        super().__init__(keymap)
        self._launch, self.links = launch, launch.links
        if launch.links:
            self.COMMAND_PALETTE = (*self.COMMAND_PALETTE, *keys.DESK, keys.QR_CODE)
        self.live_state = LiveState(launch.load_options)
        self.service = Service(self.live_state.queue.put, launch.extra, launch.options)
        self.steering = self.service.steering
        self.controls = FaderControls(self.service, first=next(iter(launch.extra), None))
        self.pace = PaceControls(self.service.pace, self.live_state, launch.pace)
        self.cursor = TokenCursor(self.live_state)
        self.recall = MessageRecall(self.live_state, self.cursor)
        self.prompt = MessageBox(self._press, partial(self.attempt, self._enter))
        self.sessions = SessionsPane()
        self._sender = RequestSender(self.service, self.live_state, self.controls, self.cursor, keymap)
        self._composer = Composer(self.prompt, self.recall, self._sender, self.controls)
        self._watcher = ControlWatcher(launch.control, self.steering, self.service.settable, self.service.warn)
        self._drawn_state = self.steering.state
        self._drawn_queue = self._queue_state()
        self._drawn_stepping = False
        self._pacer = FramePacer()
        self._needs_draw = False
        self._resuming = launch.browse
        self._has_opened_model = False

    @cached_property
    def _dialogs(self) -> "DialogRouter":
        from steertui.ui.dialogs.router import DialogRouter  # The first frame doesn't wait for the dialogs.

        query = service_events.FeatureQuery(self._launch.sae, str(self._launch.labels or ""))
        return DialogRouter(self, self.service, self.live_state, self.controls, self.keymap, query, self.open)

    @cached_property
    def commands(self) -> Mapping[str, Callable[[], object]]:
        controls, cursor, sender, dialogs = self.controls, self.cursor, self._sender, self._dialogs
        visitor_queue = self.service.visitor_queue
        return {
            **self.pane_commands(),
            "fader_above": partial(controls.select_next, -1),
            "fader_below": partial(controls.select_next, 1),
            **dict.fromkeys(("lower", "cursor_lower"), partial(controls.nudge, -1, coarse=False)),
            **dict.fromkeys(("raise", "cursor_raise"), partial(controls.nudge, 1, coarse=False)),
            "lower_more": partial(controls.nudge, -1, coarse=True),
            "raise_more": partial(controls.nudge, 1, coarse=True),
            "type_strength": self._composer.begin_strength,
            "tuned": controls.set_best,
            "zero": partial(controls.put, Setting()),
            "zero_all": partial(self.steering.set_all, {}),
            "mode": controls.next_mode,
            "mute": controls.mute,
            "previous_preset": partial(controls.step_preset, -1),
            "next_preset": partial(controls.step_preset, 1),
            "find_fader": dialogs.faders,
            "pause": self.pace.toggle_pause,
            "step": self.pace.step,
            "slow_down": self.pace.slow_down,
            "speed_up": self.pace.speed_up,
            "edit_message": self._composer.recall_message,
            "older_message": self._composer.recall_message,
            "newer_message": partial(self._composer.recall_message, -1),
            "stop": self._stop,
            "regenerate": sender.regenerate,
            "new_chat": self._new_chat,
            "branch": lambda: self.recall.switch_destination() if self.recall.active else cursor.next_branch(),
            "sessions": self.on_sessions_pane_searched,
            "presets": dialogs.presets,
            "new_direction": dialogs.new_direction,
            "features": lambda: dialogs.features(cursor.token),
            "settings": partial(dialogs.settings, self.pace),
            "pick_model": dialogs.pick_model,
            "sweep": lambda: sender.sweep(self.prompt.text.strip()),
            "check": dialogs.confirm,
            "card": dialogs.card,
            "inspect": self._inspect,
            "previous_token": partial(cursor.move, -1),
            "next_token": partial(cursor.move, 1),
            "ten_back": partial(cursor.move, -10),
            "ten_on": partial(cursor.move, 10),
            "first_token": partial(cursor.move_to_edge, end=False),
            "last_token": partial(cursor.move_to_edge, end=True),
            "rewind": sender.rewind,
            "pause_queue": lambda: visitor_queue.pause(not visitor_queue.paused),
            "follow": self.live_state.toggle_following,
            "links": self._show_links,
            "qr_code": partial(dialogs.qr_code, self._launch.visitors_link, self._launch.public),
        }

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        return bool(self.links) or parameters not in [(command.name,) for command in keys.DESK]

    def compose(self) -> ComposeResult:
        yield from self.compose_top()
        with Horizontal(id="bottom"):
            yield from (self.faders, self.sessions)
        yield from (self.prompt, self.hints)

    def on_mount(self) -> None:
        self.set_interval(FRAME_SECONDS, self._tick)
        # Importing torch holds the interpreter in bursts, so it begins after the first frame.
        self.call_after_refresh(self._begin)

    def _begin(self) -> None:
        self._watcher.start()
        self.sessions.reload()
        if self._resuming:
            return
        if model := self.live_state.load_options.model:
            self.open(model)
        else:
            self._dialogs.pick_model()

    def open(self, model: str) -> None:
        if self._has_opened_model:  # Strengths that suited one model's faders may break another's.
            self.steering.set_all({})
        self._new_chat()  # Even a model that is still loading may have been given a session, or a message.
        self.live_state.load_options = replace(self.live_state.load_options, model=model)
        self.live_state.setup = None
        self._has_opened_model = True
        self.service.open(self.live_state.load_options)

    def resume(self, session: Session, head: Reply | None) -> None:
        last = head or session.transcript.replies[0]
        loaded, logged = self.live_state.setup, last.started.setup
        if not loaded or (loaded.model != logged.model and loaded.revision != logged.revision):
            self.open(logged.model)
        if head:
            self.service.options = resumed_options(head.started, self.service.options)
        self.steering.set_all(last.state_at(len(last.tokens)).settings)
        self.live_state.switch(session.transcript, head)
        self.service.switch(session.path, last.id)
        self.cursor.leave()
        self.draw()

    def close(self) -> None:
        self._watcher.close()
        self.service.close(timeout=0.5)

    # From the service to the panes

    @property
    def log_file(self) -> Path | None:
        return self.live_state.path if self.view().transcript is self.live_state.transcript else None

    def view(self) -> View:
        live_state, cursor = self.live_state, self.cursor.token
        if live_state.visitor and live_state.visitor[1].replies and cursor is None:
            name, transcript = live_state.visitor
            last = transcript.replies[-1]
            title = f"{name} · followed" if live_state.following else name
            return View(transcript, last, len(last.tokens), not all(last.endings), None, self.tint, self.palette, title)
        reply = live_state.shown
        count = len(reply.tokens) if reply else 0
        running, lanes = live_state.running(reply), self.service.options.lanes
        view = View(live_state.transcript, reply, count, running, cursor, self.tint, self.palette, next_lanes=lanes)
        return replace(view, holdup=self._holdup())

    def _holdup(self) -> str:
        if self.pace.paused:
            return f"‖ paused · then {guidance.pace_in_words(self.pace.rate)}"
        gives_way = self.pace.applies and self.pace.rate and self.service.visitor_queue.current
        return f"visitors first · {self.keymap['pause_queue']} holds them" if gives_way else ""

    def draw(self) -> None:
        view, live_state, palette, keymap = self.view(), self.live_state, self.palette, self.keymap
        self._pacer.begin()
        unbuilt, width = self.steering.state.unbuilt(), max(10, self.chat.room)
        self.draw_panes(view, guidance.below_chat(live_state, unbuilt, self.links, keymap, width, palette))
        self._draw_faders()
        self._needs_draw = False
        self.header.show(live_state.setup, view.tokens_per_second, self._status(), palette)
        hints = guidance.hints(view, self.pace, bool(self.links))
        if self.focused is self.sessions:
            hints = (*keys.LIST_HINTS, ("stop", "back"))
        elif self.focused is self.prompt and self.prompt.text.strip():
            hints = self._composer.hints
        self.hints.show(hints, keymap, palette)
        advice = "Type a message"
        if self.pace.applies or not self.links:
            advice = guidance.advice(view, self.controls, self.pace.paused, unbuilt, keymap)
        self._drawn_stepping = self.pace.stepping
        self.prompt.label(advice, self._box_title(view))

    def _box_title(self, view: View) -> str:
        if self._composer.holds_strength:
            return f"Strength of {self.controls.selected}"
        if self._composer.holds_stray_keys and self.prompt.text[0] == self.keymap["tuned"] and not self.controls.best:
            return f"{self.controls.without_best}, so {self.keymap['tuned']} is typed"
        return guidance.box_title(view, self.recall, self.pace, self.keymap)

    def draw_after(self, command: str) -> None:
        if command in _FADER_COMMANDS:
            self._draw_faders()
        else:
            self.draw()

    def _queue_state(self) -> tuple[bool, int, bool]:
        """Tell whether a visitor is being answered, how many wait, and whether their queue is paused."""
        visitor_queue = self.service.visitor_queue
        return visitor_queue.current is not None, len(visitor_queue.waiting), visitor_queue.paused

    def _status(self) -> Text:
        palette = self.palette
        log = Text("● logging", palette.good) if self.live_state.logging else Text("○ not logging", palette.bad)
        _, waiting, paused = self._drawn_queue = self._queue_state()
        queue = ("queue paused" if paused else "serving") + (f" · {waiting} waiting" if waiting else "")
        return Text.assemble((f"{queue}  " if self.links else "", palette.warning if paused else palette.muted), log)

    def _draw_faders(self) -> None:
        """Draw only the faders, which is all that a fader's key needs at once. The other panes follow at their pace."""
        state, statuses, controls = self.steering.state, dict(self.service.statuses), self.controls
        controls.fader_list.include([*state.directions, *statuses])
        self.faders.show(self.view(), state, controls.names, controls.selected, statuses, controls.preset_in_force)
        self._drawn_state = state
        self._needs_draw = True

    def _tick(self) -> None:
        new_events = list(self.live_state.drain())
        for event in new_events:
            self._react(event)
        if new_events or self._drawn_queue != self._queue_state() or self._drawn_stepping != self.pace.stepping:
            self._needs_draw = True
        urgent = not all(isinstance(event, _PACED_EVENTS) for event in new_events)
        if urgent or (self._needs_draw and self._pacer.due()):
            self.draw()
        elif self.steering.state is not self._drawn_state:
            self._draw_faders()

    def _react(self, event: service_events.ServiceEvent) -> None:
        match event:
            case service_events.Failed(problem) | BuildStatus(problem=problem) if problem:
                self.warn(problem)
            case ReplyStarted():
                self.pace.just_sped_up = False
                self._composer.drop_stray_keys()
            case LaneEnded():
                self.pace.note_lane_ended()
            case BuildStatus(stage="ready"):
                self.controls.select_one_that_works()
            case service_events.RequestRefused(request, problem):
                self.warn(problem)
                if isinstance(request, MessageRequest):
                    self._composer.give_back(request)
            case service_events.ModelLoaded():
                self.controls.relist()
            case service_events.SessionLogged(path):
                self.app.post_message(SessionsPane.Changed(path))
            case _:
                self._dialogs.route(event)

    @on(TextArea.Changed)
    @on(events.DescendantFocus)
    @on(events.ScreenResume)
    def _draw_again(self) -> None:
        self.draw()

    # From the user

    def _press(self, key: events.Key) -> bool:
        """Run the command of a key that would otherwise be typed, if it has one now."""
        in_box = self.focused is self.prompt
        name = self.keymap.command(key.key, self._commands_in_reach(not in_box or self._composer.is_empty_for(key)))
        if not name or (in_box and self._does_nothing(name)):
            return False
        if in_box:
            self._composer.drop_stray_keys()
        self.action_run(name)
        return True

    def _commands_in_reach(self, empty: bool) -> Iterator[keys.Command]:
        """List the commands that take their keys from the message box now. The first to have a key gets it."""
        if not empty:
            yield from self._composer.commands_in_reach()
            return
        if self.cursor.token is not None:
            yield from keys.CURSOR
        if self.pace.applies:
            yield from (command for command in keys.PACE if command.name != "step" or self.pace.paused)
        yield from (*keys.FADERS, keys.EDIT_MESSAGE)
        if self.links:
            yield keys.QR_CODE

    def _does_nothing(self, command: str) -> bool:
        """Say whether a command has nothing to do now, in which case its key begins a message."""
        if self.pace.paused:  # No message can be sent, so the command says what it lacks.
            return False
        if command == "zero":
            busy = self.view().running or self.live_state.generating or self.cursor.token is not None
            return not (busy or self.controls.fader.setting.moved)
        if command in ("previous_preset", "next_preset"):
            return not self.controls.has_presets
        return command == "tuned" and not self.controls.best

    def on_key(self, event: events.Key) -> None:
        if self.focused is not self.faders:
            return
        if self._press(event):
            event.stop()
        elif event.key == "enter":
            self.set_focus(self.prompt)
        elif event.is_printable and event.character:
            self.set_focus(self.prompt)
            self.prompt.insert(event.character)

    def _enter(self) -> None:
        if self.prompt.text.strip():
            self._composer.submit()
        elif self.cursor.token is not None:
            self._sender.rewind()
        elif not (self.live_state.shown or self.live_state.pending or self.links):
            self._sender.send(guidance.SUGGESTIONS[0])
        self.draw()

    def action_suggest(self, number: int) -> None:
        self.attempt(partial(self._sender.send, guidance.SUGGESTIONS[number]))
        self.draw()

    def on_faders_pane_touched(self, touched: FadersPane.Touched) -> None:
        self.controls.select(touched.name)
        if touched.value is not None:
            self.controls.set(touched.value)
        elif touched.mute:
            self.controls.mute()
        self._draw_faders()

    def on_sessions_pane_searched(self) -> None:
        self.app.push_screen(SessionListScreen(self.keymap))

    def _show_links(self) -> None:
        self.app.copy_to_clipboard(self.links)
        self.notify(f"Copied:\n{self.links}", timeout=30)

    def _stop(self) -> None:
        if self._composer.holds_strength or self.recall.active:
            self._composer.clear()
        elif self.cursor.token is None and (self.live_state.pending or self.live_state.running(self.live_state.shown)):
            self.service.stop()
        elif self.cursor.token is None and self.live_state.visitor and self.view().running:
            request = self.service.visitor_queue.current
            if request and str(request.visitor) == self.live_state.visitor[0]:  # The screen may be a frame behind.
                self.service.visitor_queue.stop(request)
        else:
            self.cursor.leave()
        self.set_focus(self.prompt)

    def _new_chat(self) -> None:
        self.live_state.switch(Transcript(), None)
        self.service.switch()
        self.cursor.leave()
        self.recall.end()

    def _inspect(self) -> None:
        self.cursor.toggle()
        inspecting = self.cursor.token is not None
        # A draft in the message box would take the cursor's keys.
        self.set_focus(self.faders if inspecting and self.prompt.text else self.prompt)
