"""Pausing, stepping and pacing a live reply."""

from types import SimpleNamespace

import pytest

from steertui.common.errors import UserError
from steertui.engine.record.events import TokenGenerated
from steertui.model.setup import LoadOptions
from steertui.runtime import pace as pace_module
from steertui.runtime.pace import READING_SPEED, Pace
from steertui.runtime.runtime import Runtime
from steertui.runtime.scheduler import Scheduler
from steertui.runtime.service_events import VisitorEvent
from steertui.runtime.visitors.queue import RequestQueue
from steertui.runtime.visitors.requests import Visitor, VisitorRequest
from steertui.steering.state import Setting, Steering
from steertui.ui.app import SteerApp
from steertui.ui.launch import Launch
from tests.support import ask, direction, findings, records, screen_text, shows, state, until, write
from tests.ui.test_live import strengths, written


class Scheduled:
    """A scheduler on the test's own thread and clock, with one reply under way."""

    def __init__(self, model, monkeypatch):
        self.now, self.writers = 0.0, []
        monkeypatch.setattr(pace_module, "time", SimpleNamespace(monotonic=lambda: self.now))
        self.runtime = Runtime(model, Steering(state()), self._note)
        self.pace, self.queue = Pace(), RequestQueue(lambda: None)
        self.scheduler = Scheduler(self.runtime, self.queue, lambda: ask().options, self._note, self.pace)
        self.scheduler.start(ask(), self.runtime.steering.state)
        self.reply = self.runtime.conversation.transcript.replies[0]

    def _note(self, event):
        if isinstance(event, TokenGenerated):
            self.writers.append("presenter")
        elif isinstance(event, VisitorEvent) and isinstance(event.event, TokenGenerated):
            self.writers.append("visitor")

    def work(self):
        """Step until the scheduler rests, and give the reply's length."""
        while self.scheduler.step([]):
            pass
        return len(self.reply.tokens)


@pytest.fixture
def scheduled(model, monkeypatch):
    scheduled = Scheduled(model, monkeypatch)
    yield scheduled
    scheduled.scheduler.close()


def test_a_token_waits_until_it_is_due_and_lost_time_is_not_made_up(scheduled):
    scheduled.pace.set_rate(4)
    assert (scheduled.work(), scheduled.scheduler.seconds_to_rest()) == (1, 0.25)
    for seconds, length in ((0.125, 1), (0.125, 2), (100, 3)):
        scheduled.now += seconds
        assert scheduled.work() == length
    scheduled.pace.set_rate(0)
    assert (scheduled.work(), scheduled.scheduler.seconds_to_rest()) == (16, None)


def test_a_reply_that_is_stepped_through_has_the_tokens_of_one_that_is_not(scheduled, model):
    scheduled.pace.pause(True)
    assert (scheduled.work(), scheduled.scheduler.seconds_to_rest()) == (0, None)
    for _ in range(5):
        scheduled.pace.step()
    assert scheduled.work() == 5
    scheduled.runtime.steering.set({"a": Setting(40)})
    scheduled.pace.step()
    assert scheduled.work() == 6
    scheduled.pace.pause(False)
    scheduled.work()
    assert scheduled.reply.ids == write(model, ask(at={5: {"a": 40}})).ids
    assert scheduled.reply.ids[0][5] != write(model).ids[0][5]


def test_a_token_that_was_under_way_is_not_the_step():
    pace = Pace()
    under_way = pace.permit()
    pace.step()
    pace.count_token(under_way)
    pace.count_token(pace.permit())
    assert pace.permit() is None


@pytest.mark.parametrize("hold", [lambda pace: pace.set_rate(4), Pace.step], ids=["paced", "paused"])
def test_visitors_never_wait_for_a_reply_that_is_held_back(scheduled, model, hold):
    hold(scheduled.pace)
    scheduled.work()
    scheduled.now += 1  # The presenter's next token is due, and waits all the same.
    hold(scheduled.pace)
    visitors = [Visitor("API", owner) for owner in "ab"]
    for visitor in visitors:
        scheduled.queue.join(VisitorRequest(visitor, ask().message, lambda update: None))
    scheduled.work()
    assert scheduled.writers == ["presenter", *["visitor"] * 32, "presenter"]
    scheduled.pace.set_rate(0)
    scheduled.pace.pause(False)
    scheduled.work()
    assert [reply.ids for reply in (scheduled.reply, *(it.reply for it in visitors))] == [write(model).ids] * 3


def test_a_reply_verifies_though_a_resting_fader_got_a_new_direction_in_its_pause(scheduled, model):
    steering = scheduled.runtime.steering
    for change in (
        lambda state: state.with_settings({"a": Setting(5, mode="ease")}),
        lambda state: state.zeroed().with_direction(direction("a", layer=2, seed=7)),
        lambda state: state.with_settings({"a": Setting(5, mode="ease")}),
    ):
        steering.update(change)
        for _ in range(3):
            scheduled.pace.step()
        scheduled.work()
    scheduled.scheduler.stop()
    assert len(scheduled.reply.tokens) == 9 and not any(findings(model, scheduled.runtime.conversation.transcript))


@pytest.mark.parametrize("rate", [-1, 0.01, 1e6, float("nan")])
def test_a_pace_that_makes_no_sense_is_refused_before_the_app_opens(rate):
    with pytest.raises(UserError, match="tokens a second"):
        SteerApp(Launch(LoadOptions("tiny"), pace=rate))


async def test_a_fader_that_moves_in_a_pause_lands_on_the_next_token(running, cli):
    async with running((80, 24), pace=0.1) as (app, pilot):
        await pilot.press("enter")
        await written(app, 1)
        await pilot.press("space", "enter", "enter")
        await written(app, 3)
        await shows(app, "Paused after ")
        await pilot.press("right", "enter")
        await written(app, 4)
        await pilot.press(*["plus"] * 5, "space")
        await written(app)
        assert "aused" not in screen_text(app) and app.live.prompt.text == ""
        path = app.live.live_state.path
    assert [(it["index"], list(it["settings"])) for it in records(path, "state")] == [(0, []), (3, ["joy"])]
    assert cli("replay", path, "--verify").status == 0


async def test_a_pause_ends_with_its_reply_and_a_late_space_disables_no_key(running):
    async with running(pace=0.1) as (app, pilot):
        await pilot.press("enter", "space")
        await shows(app, "‖ paused")
        await pilot.press("escape")
        await shows(app, "■ stopped")
        await pilot.press("space", "right", "f3", "tab", "tab", "0", "enter", "ctrl+r")
        await written(app, replies=2)
        assert app.live.live_state.head.used() == ["joy"] and app.live.prompt.text == ""
        await pilot.press("minus", "space", "plus")
        assert (app.live.prompt.text, app.live.pace.rate) == ("- +", 0)


async def test_no_fader_key_is_typed_in_a_pause_and_a_message_does_not_end_it(running):
    async with running(pace=0.1) as (app, pilot):
        await pilot.press("enter")
        await written(app, 1)
        await pilot.press("space", *"=1.5", "enter", "asterisk")
        await shows(app, "joy has no recommended strength yet")
        await pilot.press("greater_than_sign", "0", "0", "right", "enter")
        await written(app, 2)
        assert app.live.prompt.text == "" and 0 < strengths(app)["joy"] < 1.5
        await pilot.press("H", "enter")
        await shows(app, "A reply is paused.")
        assert app.live.prompt.text == "H" and app.live.pace.paused


async def test_keys_that_had_nothing_to_do_are_typed_and_leave_the_arrows_working(running):
    async with running() as (app, pilot):
        for typed in ("-", "+ -", "00", "*0"):
            await pilot.press("right_parenthesis", *typed)
            assert app.live.prompt.text == typed
            if typed[0] == "*":
                await shows(app, "joy has no recommended strength yet, so * is typed")
            await pilot.press("right")
            assert app.live.prompt.text == "" and strengths(app)["joy"] > 0
        await pilot.press("right_parenthesis", *"-0.5", "left", "2")
        assert (app.live.prompt.text, strengths(app)) == ("-0.25", {})


async def test_a_pause_shows_its_pace_and_a_step_that_is_yet_to_come(running, gate):
    async with running((80, 24)) as (app, pilot):
        gate.hold_at(2)
        await pilot.press("enter")
        await written(app, 2)
        await pilot.press("space")
        await shows(app, "‖ paused · then full speed")
        await pilot.press("minus")
        await shows(app, "‖ paused · then 12 tokens/s")
        assert "- + pace" in screen_text(app)
        await pilot.press("enter")
        await shows(app, "Writing the next token…")
        gate.hold_at(None)
        await shows(app, "Paused after")


async def test_only_a_newcomers_first_reply_comes_at_reading_speed(running):
    async with running(pace=None) as (app, pilot):
        await pilot.press("enter", "space")
        await shows(app, "‖ paused")
        await pilot.press("ctrl+r")
        await until(lambda: len(app.live.live_state.transcript.replies) == 2)
        assert app.live.service.pace.rate == READING_SPEED
        await shows(app, "From now on, full speed")
        assert app.live.service.pace.rate == 0
    async with running(pace=None, loaded=False) as (app, _):
        assert app.live.service.pace.rate == 0


async def test_a_pace_that_a_newcomer_has_chosen_stays(running):
    async with running(pace=None) as (app, pilot):
        await pilot.press("enter", "space", "minus", "escape")
        await shows(app, "■ stopped")
        await shows(app, "Replies come at 3 tokens/s")


async def test_a_visitor_does_not_take_the_screen_from_a_paused_reply(running):
    async with running(pace=0.1) as (app, pilot):
        await pilot.press("H", "i", "enter", "space")
        await shows(app, "you  Hi")
        queue = app.live.service.visitor_queue
        queue.join(VisitorRequest(visitor := Visitor("visitor", "a"), "Theirs", lambda update: None))
        await until(lambda: visitor.reply and all(visitor.reply.endings) and app.live.live_state.queue.empty())
        await pilot.pause()
        assert "‖ paused" in screen_text(app) and "you  Theirs" not in screen_text(app)
