"""The live screen: turns keys into requests and fader moves, and the worker's news into a view."""

from collections.abc import Callable
from functools import partial

from msgspec.structs import replace
from rich.text import Text
from textual import events
from textual.actions import parse
from textual.app import ComposeResult
from textual.containers import Horizontal
from textual.content import Content

from steertui.directions.direction import PROVISIONAL_RANGE
from steertui.directions.status import Status
from steertui.engine import steps
from steertui.engine.events import STEERED
from steertui.engine.options import Options
from steertui.engine.requests import Ask, Request, Rewind, Sweep
from steertui.engine.state import Setting, parse_strength
from steertui.engine.transcript import Reply, Transcript
from steertui.engine.watcher import Watcher
from steertui.errors import UserError
from steertui.model.setup import Choice
from steertui.sessions.reader import Session
from steertui.studio.news import Failed, Loaded, LoadFailed, Logged, News, Refused, Surveyed
from steertui.studio.studio import Studio
from steertui.ui import keys, welcome
from steertui.ui.faders import FadersPane
from steertui.ui.feed import Feed
from steertui.ui.launch import Launch
from steertui.ui.prompt import Prompt
from steertui.ui.sessions import SessionsPane
from steertui.ui.stage import FRAME, Stage
from steertui.ui.view import View

_SWEEP_TOKENS = 64
_HINTS = (
    ("↑↓", "direction"), ("←→", "strength"), ("0", "zero"), ("esc", "stop"), (", .", "coarse"),
    ("ctrl+t", "inspect"), ("ctrl+r", "regenerate"), ("f5", "sweep"), ("f2", "new direction"), ("ctrl+o", "sessions"),
)  # fmt: skip
_CURSOR_HINTS = (
    ("←→", "token"), ("- +", "strength"), ("enter", "write on"), ("esc", "leave"), ("↑↓", "direction"),
    ("[ ]", "ten tokens"), ("ctrl+b", "branch"), ("ctrl+g", "tint"),
)  # fmt: skip
_SESSION_HINTS = (
    ("enter", "replay"),
    ("r", "rename"),
    ("d", "delete"),
    ("ctrl+o", "search"),
    ("esc", "back"),
)


class LiveScreen(Stage):
    COMMANDS_SHOWN = (*keys.CHAT, *keys.PANES, *keys.FADERS)
    BINDINGS = keys.bindings(keys.CHAT, priority=True)
    AUTO_FOCUS = "#prompt"

    def __init__(self, launch: Launch) -> None:
        super().__init__(("control", "plain", "sessions"))
        self.feed = Feed()
        self.studio = Studio(self.feed.queue.put, launch.extra)
        self.steering = self.studio.steering
        self.choice, self.options = launch.choice, launch.options
        self.names = self.studio.names()
        self.selected = self.names[0]
        self.cursor: int | None = None
        self.prompt, self.sessions = Prompt(self._press, self._enter), SessionsPane()
        self._watcher = Watcher(
            launch.control, self.steering, self.studio.names, lambda it: self.feed.queue.put(Failed(it))
        )
        self._drawn = self.steering.state
        self._untouched = not launch.extra
        self._on_survey: Callable[[Surveyed], None] = lambda surveyed: None
        self._resuming = launch.browse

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
        self.studio.select(self.selected)
        if not self._resuming:
            self.open(self.choice.model) if self.choice.model else self.action_pick_model()

    def close(self) -> None:
        self._watcher.close()
        self.studio.close(timeout=1.0)

    # What is shown

    def view(self) -> View:
        reply = self.feed.shown
        count = len(reply.tokens) if reply else 0
        return View(self.feed.transcript, reply, count, self.feed.running(reply), self.cursor, self.tint, self.look)

    def draw(self) -> None:
        view, feed, look = self.view(), self.feed, self.look
        state = self._drawn = self.steering.state
        self.names += [name for name in (*state.directions, *feed.statuses) if name not in self.names]
        self.draw_panes(view, welcome.below(feed, state.unbuilt(), max(10, self.chat.room), look))
        self.faders.show(view, state, self.names, self.selected, feed.statuses)
        log = Text("● logging", look.good) if feed.logging else Text("○ not logging", look.bad)
        self.header.show(feed.setup, view.reply.tokens_per_second() if view.reply else 0, log, look)
        hints = _SESSION_HINTS if self.focused is self.sessions else _HINTS if self.cursor is None else _CURSOR_HINTS
        self.hints.show(hints, look)
        self.prompt.placeholder = (
            "Type a message" if self.cursor is None else "Set the faders, then enter writes on from the cursor"
        )
        self.prompt.border_title = Content(f"Strength of {self.selected}" * self.prompt.text.startswith("="))

    def _tick(self) -> None:
        news = list(self.feed.drain())
        for it in news:
            self._react(it)
        if news or self.steering.state is not self._drawn:
            self.draw()

    def _react(self, news: News) -> None:
        match news:
            case Failed(problem) | Status(problem=problem) if problem:
                self.warn(problem)
            case Refused(request, problem):
                self.warn(problem)
                if isinstance(request, Ask) and not request.sweep and request.message not in self.prompt.text:
                    self.prompt.insert(request.message, (0, 0))
            case Logged(path):
                self.app.post_message(SessionsPane.Changed(path))
            case LoadFailed(problem):
                self.action_pick_model(problem)
            case Surveyed():
                self._on_survey(news)
            case Status(stage="ready") | Loaded() if self._untouched:
                self._select_one_that_works()

    def _select_one_that_works(self) -> None:
        directions = self.steering.state.directions
        working = [name for name in self.names if name in directions and directions[name].verdict == "works"]
        if working and self.selected in directions and directions[self.selected].verdict == "no effect found":
            self.selected = working[0]

    def on_text_area_changed(self) -> None:
        self.draw()

    def on_descendant_focus(self) -> None:
        self.draw()

    # Keys

    def _press(self, key: str, empty: bool) -> bool:
        """Run the command of a plain key, if it has one now."""
        # With nothing to zero, a 0 begins a message.
        typed = key == "0" and not (self.feed.writing or self.steering.state.setting(self.selected).value)
        if not empty or (typed and self.cursor is None and self.focused is self.prompt):
            return False
        for command in keys.FADERS if self.cursor is None else (*keys.CURSOR, *keys.FADERS):
            if key in command.keys.split(","):
                _, name, arguments = parse(command.action)
                getattr(self, f"action_{name}")(*arguments)
                return True
        return False

    def on_key(self, event: events.Key) -> None:
        if self.focused is not self.faders:
            return
        if self._press(event.key, empty=True):
            event.stop()
        elif event.is_printable or event.key == "enter":
            self.set_focus(self.prompt)
            self.prompt.insert(event.character or "" if event.is_printable else "")

    def _enter(self) -> None:
        text = self.prompt.text
        try:
            if text.startswith("="):
                value = parse_strength(text[1:])
                self._move(lambda setting: Setting(value))
            elif text.strip():
                self._ask(text.strip())
            elif self.cursor is not None:
                self.action_rewind()
            elif not self.feed.shown and not self.feed.pending:
                self.action_suggest(0)
            self.prompt.clear()
        except UserError as error:
            self.warn(str(error))

    # Faders

    def _move(self, change: Callable[[Setting], Setting]) -> None:
        name, self._untouched = self.selected, False
        self.steering.update(lambda state: state.with_settings({name: change(state.setting(name))}))
        self.draw()

    def _range(self) -> steps.Range:
        direction = self.steering.state.directions.get(self.selected)
        return direction.range if direction else PROVISIONAL_RANGE

    def select(self, name: str) -> None:
        self.selected, self._untouched = name, False
        self.studio.select(name)
        self.draw()

    def action_select(self, rows: int) -> None:
        self.select(self.names[(self.names.index(self.selected) + rows) % len(self.names)])

    def action_nudge(self, sign: int, coarse: bool) -> None:
        self._move(lambda setting: Setting(steps.stepped(setting.value, sign, self._range(), coarse)))

    def action_type_value(self) -> None:
        if self.prompt.text:
            self.warn("Send or clear your message first: a strength is typed in the same box.")
        else:
            self.set_focus(self.prompt)
            self.prompt.insert("=")

    def action_zero(self) -> None:
        self._move(lambda setting: Setting())

    def action_zero_all(self) -> None:
        self.steering.update(lambda state: state.zeroed())
        self.draw()

    def action_mute(self) -> None:
        self._move(lambda setting: replace(setting, on=not setting.on))

    def on_faders_pane_touched(self, touched: FadersPane.Touched) -> None:
        self.select(touched.name)
        if touched.value is not None:
            self._move(partial(lambda value, setting: Setting(value), touched.value))
        elif touched.mute:
            self.action_mute()

    # Replies

    def _request(self, request: Request) -> None:
        if self.feed.writing:
            raise UserError("A reply is still being written. Press esc to stop it.")
        self.feed.pending, self._untouched = request, False
        self._leave_cursor()
        self.studio.ask(request)

    def _try(self, request: Request) -> None:
        try:
            self._request(request)
        except UserError as error:
            self.warn(str(error))

    def _ask(self, message: str) -> None:
        self._request(Ask(message, self.options, self.feed.head.id if self.feed.head else None))

    def action_suggest(self, number: int) -> None:
        self._try(Ask(welcome.SUGGESTIONS[number], self.options))

    def action_regenerate(self) -> None:
        if (head := self.feed.head) and not self.feed.pending:
            self.feed.pending = Ask(head.started.message, self.options, head.started.parent)
            self._leave_cursor()
            self.studio.stop()
            self.studio.ask(self.feed.pending)

    def action_sweep(self) -> None:
        head, typed = self.feed.head, self.prompt.text.strip()
        if typed or not head:
            message, parent = typed or welcome.SUGGESTIONS[0], head.id if head else None
        else:
            message, parent = head.started.message, head.started.parent
        direction = self.steering.state.directions.get(self.selected)
        sweep = Sweep(self.selected, steps.sweep(self._range(), bool(direction and direction.poles)))
        options = replace(self.options, max_tokens=min(_SWEEP_TOKENS, self.options.max_tokens))
        self._try(Ask(message, options, parent, sweep=sweep))

    def action_back(self) -> None:
        if self.cursor is None and (self.feed.pending or self.feed.running(self.feed.shown)):
            self.studio.stop()
        else:
            self._leave_cursor()
        if self.prompt.text.startswith("="):
            self.prompt.clear()
        self.set_focus(self.prompt)

    def action_new_chat(self) -> None:
        self.feed.switch(Transcript(), None)
        self.studio.switch()
        self._leave_cursor()

    def action_branch(self) -> None:
        feed = self.feed
        if feed.writing or not (reply := feed.shown) or reply.started.sweep:
            return
        branches = feed.transcript.branches(reply)
        other = branches[(branches.index(reply) + 1) % len(branches)]
        feed.head = feed.transcript.latest(under=other)
        if self.cursor is None or not other.ids[STEERED]:
            self._leave_cursor()
        else:
            self._place(other, self.cursor)

    # The token cursor

    def action_inspect(self) -> None:
        if self.cursor is None and (head := self.feed.head) and head.ids[STEERED]:
            self.tab = "token"
            self.set_focus(self.faders if self.prompt.text else self.prompt)
            self._place(head, len(head.ids[STEERED]) - 1)
        else:
            self._leave_cursor()

    def action_cursor(self, tokens: int) -> None:
        """Past either end of a reply, the cursor goes on to the turn there."""
        reply, cursor = self.feed.shown, self.cursor
        if not reply or cursor is None:
            return
        turns = [turn for turn in self.feed.transcript.path(self.feed.head) if turn.ids[STEERED]]
        at = turns.index(reply)
        if tokens < 0 and cursor == 0 and at > 0:
            self._place(turns[at - 1], len(turns[at - 1].ids[STEERED]))
        elif tokens > 0 and cursor == len(reply.ids[STEERED]) - 1 and at + 1 < len(turns):
            self._place(turns[at + 1], 0)
        else:
            self._place(reply, cursor + tokens)

    def action_cursor_to(self, token: int) -> None:
        if reply := self.feed.shown:
            self._place(reply, token % len(reply.ids[STEERED]))

    def action_rewind(self) -> None:
        if (reply := self.feed.shown) and self.cursor is not None and not self.feed.pending:
            self.feed.pending = Rewind(reply.id, self.cursor)
            self._leave_cursor()
            self.studio.stop()
            self.studio.ask(self.feed.pending)

    def _place(self, reply: Reply, token: int) -> None:
        self.feed.shown, self.cursor = reply, max(0, min(len(reply.ids[STEERED]) - 1, token))
        self.draw()

    def _leave_cursor(self) -> None:
        self.feed.shown, self.cursor = self.feed.head, None
        self.tab = "control" if self.tab == "token" else self.tab
        self.draw()

    # Models, sessions and dialogs

    def open(self, model: str) -> None:
        self.choice = Choice(model, self.choice.device, self.choice.dtype)
        self.feed.setup = None
        self.studio.open(self.choice)
        self.action_new_chat()

    def resume(self, session: Session, head: Reply | None) -> None:
        last = session.transcript.replies[-1] if head is None else head
        if not self.feed.setup or self.feed.setup.model != last.started.setup.model:
            self.open(last.started.setup.model)
        self.options = last.started.options if head else self.options
        settings = last.state_at(len(last.tokens)).settings
        self.steering.update(lambda state: state.zeroed().with_settings(settings))
        self.feed.switch(session.transcript, head)
        self.studio.switch(session.path)
        self.cursor = None

    def action_pick_model(self, problem: str = "") -> None:
        from steertui.ui.picker import Picker

        picker = Picker(problem)
        self._on_survey = picker.show
        self.studio.survey(self.choice)
        self.app.push_screen(picker, lambda model: self.open(model) if model else None)

    def action_settings(self) -> None:
        from steertui.ui.forms import SettingsForm

        def take(options: Options) -> None:
            self.options = options

        self.app.push_screen(SettingsForm(self.options, take))

    def action_new_direction(self) -> None:
        from steertui.ui.forms import NewDirectionForm

        def take(name: str) -> None:
            self.names.append(name)
            self.studio.add(name)
            self.select(name)

        self.app.push_screen(NewDirectionForm(take))

    def action_sessions(self) -> None:
        from steertui.ui.browse import BrowseScreen

        self.app.push_screen(BrowseScreen())
