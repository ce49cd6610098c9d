"""The live screen: routes keys to the mixer, the cursor and the studio, and the studio's news to the panes."""

from collections.abc import Callable
from dataclasses import replace as replace_fields

from msgspec.structs import replace
from rich.text import Text
from textual import events
from textual.actions import parse
from textual.app import ComposeResult
from textual.containers import Horizontal

from steertui.directions.status import Status
from steertui.engine.events import STEERED, StateChanged, TokenWritten
from steertui.engine.options import Options
from steertui.engine.requests import Ask, Request, Rewind
from steertui.engine.state import Setting, parse_setting
from steertui.engine.transcript import Reply, Transcript
from steertui.engine.watcher import Watcher
from steertui.errors import UserError
from steertui.sessions.reader import Session
from steertui.studio.news import (
    Checked,
    Checking,
    Failed,
    Found,
    LoadFailed,
    Logged,
    News,
    Overheard,
    Progressed,
    Query,
    Refused,
    Surveyed,
)
from steertui.studio.studio import Studio
from steertui.text import printable
from steertui.ui import keys, welcome
from steertui.ui.check import CheckScreen
from steertui.ui.cursor import Cursor
from steertui.ui.faders import FadersPane
from steertui.ui.features import FeaturesScreen
from steertui.ui.feed import Feed
from steertui.ui.launch import Launch
from steertui.ui.mixer import Mixer
from steertui.ui.pace import Pace
from steertui.ui.prompt import Prompt
from steertui.ui.sessions import SessionsPane
from steertui.ui.stage import FRAME, Stage
from steertui.ui.view import View

_SWEEP_TOKENS = 64


class LiveScreen(Stage):
    PALETTE: tuple[keys.Command, ...] = (*keys.CHAT, *keys.PANES, *keys.FADERS)
    BINDINGS = keys.bindings((*keys.CHAT, *keys.DESK), priority=True)
    AUTO_FOCUS = "#prompt"

    def __init__(self, launch: Launch) -> None:
        super().__init__(("control", "plain", "sessions"))
        self.choice, self._links = launch.choice, launch.links
        self.feed = Feed()
        if launch.links:
            self.PALETTE = (*self.PALETTE, *keys.DESK)
        self.studio = Studio(self.feed.queue.put, launch.extra, launch.options)
        self.steering = self.studio.steering
        self.mixer, self.cursor = Mixer(self.studio, chosen=bool(launch.extra)), Cursor(self.feed)
        self.prompt, self.sessions = Prompt(self._press, self._enter), SessionsPane()
        self._watcher = Watcher(launch.control, self.steering, self.studio.settable, self.studio.warn)
        self._drawn = self.steering.state
        self._pace, self._behind = Pace(), False
        self._on_survey: Callable[[Surveyed], None] = lambda surveyed: None
        self._queue = 0, False
        self._query = Query(launch.sae, str(launch.labels or ""))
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
        if self._resuming:
            return
        if self.choice.model:
            self._open(self.choice.model)
        else:
            self.action_pick_model()

    def close(self) -> None:
        self._watcher.close()
        self.studio.close(timeout=1.0)

    # From the studio to the panes

    def view(self) -> View:
        feed, reply = self.feed, self.feed.shown
        if feed.guest and feed.guest[1].replies and self.cursor.token is None:
            (who, transcript), reply = feed.guest, feed.guest[1].replies[-1]
            title = who + " · followed" * feed.following
            return View(transcript, reply, len(reply.tokens), not all(reply.endings), None, self.tint, self.look, title)
        count = len(reply.tokens) if reply else 0
        return View(feed.transcript, reply, count, feed.running(reply), self.cursor.token, self.tint, self.look)

    def draw(self) -> None:
        view, feed, look = self.view(), self.feed, self.look
        self._pace.begin()
        unbuilt, width = self.steering.state.unbuilt(), max(10, self.chat.room)
        self.draw_panes(view, welcome.below(feed, unbuilt, self._links, width, look))
        self._draw_faders()
        self._behind = False
        log = Text("● logging", look.good) if feed.logging else Text("○ not logging", look.bad)
        if self._links:
            waiting, paused = self._queue = len(self.studio.lobby.waiting), self.studio.lobby.paused
            log = Text.assemble(
                (
                    f"{'paused' if paused else 'serving'}{f' · {waiting} waiting' * bool(waiting)}   ",
                    look.warning if paused else look.muted,
                ),
                log,
            )
        self.header.show(feed.setup, view.reply.tokens_per_second() if view.reply else 0, log, look)
        hints, placeholder = keys.CHAT_HINTS, "Type a message"
        if view.cursor is not None:
            hints, placeholder = keys.CURSOR_HINTS, "Set the faders; enter writes on from the cursor"
        elif self.has_class("sweeping"):
            hints = keys.SWEEP_HINTS
        elif self._links:
            hints = keys.DESK_HINTS
        self.hints.show(keys.SESSION_HINTS if self.focused is self.sessions else hints, look)
        self.prompt.label(placeholder, f"Strength of {self.mixer.selected}" * self.prompt.text.startswith("="))

    def _draw_faders(self) -> None:
        """A key is answered with this alone. The other panes follow at their pace."""
        state = self._drawn = self.steering.state
        self.mixer.include([*state.directions, *self.feed.statuses])
        self.faders.show(self.view(), state, self.mixer.names, self.mixer.selected, self.feed.statuses)
        self._behind = True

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
            case Logged(path):
                self.app.post_message(SessionsPane.Changed(path))
            case LoadFailed(problem):
                self.action_pick_model(problem)
            case Surveyed():
                self._on_survey(news)
            case Found(added=added):
                if isinstance(dialog := self.app.screen, FeaturesScreen):
                    dialog.dismiss() if added else dialog.show(news)
                if added:
                    self.mixer.include([added])
                    self.mixer.select(added)
            case Checking(name) | Checked(name):
                if isinstance(screen := self.app.screen, CheckScreen) and screen.direction == name:
                    screen.show(news)
                elif isinstance(news, Checked):
                    self.notify(printable(f"{name}: {news.verdict} f7 shows more."), timeout=15, markup=False)

    def on_text_area_changed(self) -> None:
        self.draw()

    def on_descendant_focus(self) -> None:
        self.draw()

    # Plain keys

    def _press(self, key: str, empty: bool) -> bool:
        """Run the command of a plain key, if it has one now."""
        inspecting = self.cursor.token is not None
        # With nothing to zero, a 0 begins a message, as does a * on a fader that was never tuned.
        typed = key == "0" and not (self.view().running or self.feed.writing or self.mixer.setting.moved or inspecting)
        typed |= key == "asterisk" and not self.mixer.tuned
        if not empty or (typed and self.focused is self.prompt):
            return False
        for command in (*keys.CURSOR, *keys.FADERS) if inspecting else keys.FADERS:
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
        elif event.key == "enter":
            self.set_focus(self.prompt)
        elif event.is_printable and event.character:
            self.set_focus(self.prompt)
            self.prompt.insert(event.character)

    def _enter(self) -> None:
        text = self.prompt.text
        if text.startswith("="):
            try:
                typed = parse_setting(text[1:])
                self.mixer.put(typed) if text[1:].strip()[0].isalpha() else self.mixer.set(typed.value)
            except UserError as error:
                self.warn(str(error))
            else:
                self.prompt.clear()
        elif text.strip():
            if self._request(Ask(text.strip(), self.studio.options, self.feed.head.id if self.feed.head else None)):
                self.prompt.clear()
        elif self.cursor.token is not None:
            self.action_rewind()
        elif not (self.feed.shown or self.feed.pending or self._links):
            self.action_suggest(0)

    # Faders

    def action_select(self, rows: int) -> None:
        self.mixer.select_next(rows)
        self._draw_faders()

    def action_nudge(self, sign: int, coarse: bool) -> None:
        self.mixer.nudge(sign, coarse)
        self._draw_faders()

    def action_type_value(self) -> None:
        if self.prompt.text:
            self.warn("Send or clear your message first: a strength is typed in the same box.")
        else:
            self.set_focus(self.prompt)
            self.prompt.insert("=")

    def action_zero(self) -> None:
        self.mixer.put(Setting())
        self._draw_faders()

    def action_mode(self) -> None:
        self.mixer.next_mode()
        self._draw_faders()

    def action_tuned(self) -> None:
        self.mixer.set(self.mixer.tuned or self.mixer.setting.value)
        self._draw_faders()

    def action_zero_all(self) -> None:
        self.mixer.zero_all()
        self._draw_faders()

    def action_mute(self) -> None:
        self.mixer.mute()
        self._draw_faders()

    def on_faders_pane_touched(self, touched: FadersPane.Touched) -> None:
        self.mixer.select(touched.name)
        if touched.value is not None:
            self.mixer.set(touched.value)
        elif touched.mute:
            self.mixer.mute()
        self._draw_faders()

    # Replies

    def _request(self, request: Request, interrupt: bool = False) -> bool:
        if self.feed.pending or (self.feed.writing and not interrupt):
            self.warn("A reply is still being written. Press esc to stop it.")
            return False
        if self.feed.writing:
            self.studio.stop()
        self.feed.pending, self.mixer.chosen = request, True
        self.studio.ask(request)
        self.cursor.leave()
        self.draw()
        return True

    def action_suggest(self, number: int) -> None:
        self._request(Ask(welcome.SUGGESTIONS[number], self.studio.options))

    def action_regenerate(self) -> None:
        if head := self.feed.head:
            self._request(Ask(head.started.message, self.studio.options, head.started.parent), interrupt=True)

    def action_rewind(self) -> None:
        if self.feed.shown and self.cursor.token is not None:
            self._request(Rewind(self.feed.shown.id, self.cursor.token), interrupt=True)

    def action_sweep(self) -> None:
        head, typed = self.feed.head, self.prompt.text.strip()
        if typed or not head:
            message, parent = typed or welcome.SUGGESTIONS[0], head.id if head else None
        else:
            message, parent = head.started.message, head.started.parent
        options = replace(self.studio.options, max_tokens=min(_SWEEP_TOKENS, self.studio.options.max_tokens))
        self._request(Ask(message, options, parent, sweep=self.mixer.sweep()), interrupt=True)

    def action_back(self) -> None:
        if self.prompt.text.startswith("="):
            self.prompt.clear()
        elif self.cursor.token is None and (self.feed.pending or self.feed.running(self.feed.shown)):
            self.studio.stop()
        elif self.cursor.token is None and self.feed.guest and self.view().running:
            self.studio.lobby.stop()
        else:
            self.cursor.leave()
        self.set_focus(self.prompt)
        self.draw()

    def action_new_chat(self) -> None:
        self.feed.switch(Transcript(), None)
        self.studio.switch()
        self.cursor.leave()
        self.draw()

    # Visitors

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        return bool(self._links) or action not in {it.action for it in keys.DESK}

    def action_pause(self) -> None:
        self.studio.lobby.pause(not self.studio.lobby.paused)
        self.draw()

    def action_follow(self) -> None:
        self.feed.following = not self.feed.following
        self.draw()

    def action_links(self) -> None:
        self.app.copy_to_clipboard(self._links)
        self.notify(f"Copied:\n{self._links}", timeout=30, markup=False)

    # The token cursor

    def action_inspect(self) -> None:
        self.cursor.toggle()
        inspecting = self.cursor.token is not None
        # A draft in the message box would take the cursor's keys.
        self.set_focus(self.faders if inspecting and self.prompt.text else self.prompt)
        self.action_tab("token" if inspecting else self.tab)

    def action_cursor(self, tokens: int) -> None:
        self.cursor.move(tokens)
        self.draw()

    def action_cursor_to_edge(self, end: bool) -> None:
        self.cursor.move_to_edge(end)
        self.draw()

    def action_branch(self) -> None:
        self.cursor.next_branch()
        self.draw()

    # Models, sessions and dialogs

    def _open(self, model: str) -> None:
        if self.feed.setup:  # Strengths that suited one model's faders may break another's.
            self.mixer.zero_all()
            self.action_new_chat()
        self.choice, self.feed.setup = replace_fields(self.choice, model=model), None
        self.studio.open(self.choice)

    def resume(self, session: Session, head: Reply | None) -> None:
        last = head or session.transcript.replies[0]
        if not self.feed.setup or self.feed.setup.model != last.started.setup.model:
            self._open(last.started.setup.model)
        if head:
            self.studio.options = head.started.options
        self.steering.update(lambda state: state.zeroed().with_settings(last.state_at(len(last.tokens)).settings))
        self.feed.switch(session.transcript, head)
        self.studio.switch(session.path)
        self.cursor.leave()
        self.draw()

    def action_pick_model(self, problem: str = "") -> None:
        from steertui.ui.picker import Picker

        picker = Picker(problem)
        self._on_survey = picker.show
        self.app.push_screen(picker, lambda model: self._open(model) if model else None)
        picker.call_after_refresh(self.studio.survey, self.choice)

    def action_settings(self) -> None:
        from steertui.ui.forms import SettingsForm

        def take(options: Options) -> None:
            self.studio.options = options

        self.app.push_screen(SettingsForm(self.studio.options, take))

    def action_new_direction(self) -> None:
        from steertui.ui.forms import NewDirectionForm

        def take(name: str) -> None:
            self.mixer.include([name])
            self.mixer.select(name)
            self.studio.add(name)
            self.draw()

        self.app.push_screen(NewDirectionForm(take))

    def action_features(self) -> None:
        def ask(query: Query) -> None:
            self._query = Query(query.sae, query.labels)
            self.studio.explore(query)

        query, token = self._query, ""
        if (reply := self.feed.shown) and (at := self.cursor.token) is not None:
            query = replace_fields(query, tokens=(*reply.started.prompt_ids, *reply.ids[STEERED][: at + 1]))
            token = reply.texts[STEERED][at]
        self.app.push_screen(FeaturesScreen(query, token, ask))

    async def action_check(self) -> None:
        name = self.mixer.selected
        await self.app.push_screen(CheckScreen(name))
        self.studio.check(name, self.studio.options)

    def action_sessions(self) -> None:
        from steertui.ui.browse import BrowseScreen

        self.app.push_screen(BrowseScreen())
