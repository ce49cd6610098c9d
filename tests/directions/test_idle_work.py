"""What the scheduler builds and calibrates when nobody chats. The clock is the test's, and only builds move it."""

from types import SimpleNamespace

import pytest

from steertui.common import paths
from steertui.common.jobs import run_to_end
from steertui.concepts import concept_files
from steertui.directions import manager, prepare
from steertui.directions.building.build import build
from steertui.engine.options import DEFAULTS
from steertui.engine.requests import ReplySweep
from steertui.runtime.runtime import Runtime
from steertui.runtime.scheduler import Scheduler
from steertui.runtime.visitors.queue import RequestQueue
from steertui.steering.state import Setting
from tests.support import CONCEPT, ask

NAMES = ["a", "b", "c", "d", "e", "f"]


class IdleApp:
    """One start of the app on six concepts of one size, each of which takes `build_seconds` to build."""

    def __init__(self, model, monkeypatch, build_seconds):
        self.now, self.build_seconds, self.statuses, self.started = 0.0, build_seconds, {}, []
        self.passes = 0
        forward = type(model.backend.batch()).forward

        def counted_forward(*arguments, **keywords):
            self.passes += 1
            return forward(*arguments, **keywords)

        def timed_build(model, concept, on_partial):
            self.started.append(concept.name)
            for step in range(1, 21):
                self.now += self.build_seconds / 20
                yield step / 20
            return run_to_end(build(model, concept))

        monkeypatch.setattr(type(model.backend.batch()), "forward", counted_forward)
        monkeypatch.setattr(prepare, "build", timed_build)
        monkeypatch.setattr(manager, "time", SimpleNamespace(monotonic=lambda: self.now))
        self.runtime = Runtime(model, on_status=lambda status: self.statuses.update({status.name: status}))
        self.scheduler = Scheduler(self.runtime, RequestQueue(lambda: None), lambda: DEFAULTS, lambda event: None)
        for name in NAMES:
            self.runtime.directions.include(name)

    def work(self, selected, until=lambda: False):
        """Step until the scheduler rests, or until a condition holds."""
        while not until() and self.scheduler.step([selected]):
            pass

    def built(self):
        return sorted(self.runtime.steering.state.directions)

    def calibrated(self):
        return [name for name in self.built() if self.runtime.steering.state.directions[name].calibrated]

    def in_progress(self):
        stages = {name: status.stage for name, status in self.statuses.items()}
        return {name: stage for name, stage in stages.items() if stage in ("building", "calibrating")}


@pytest.fixture
def start(model, monkeypatch, tmp_path):
    (tmp_path / "shipped").mkdir()
    for name in NAMES:
        (tmp_path / "shipped" / f"{name}.yaml").write_text(CONCEPT)
    monkeypatch.setattr(paths, "shipped", lambda folder: tmp_path / "shipped")
    assert list(concept_files.available()) == NAMES
    return lambda build_seconds: IdleApp(model, monkeypatch, build_seconds)


def test_an_idle_app_calibrates_the_selected_fader_and_only_builds_the_others(start):
    app = start(build_seconds=1)
    app.work("c")
    assert (app.started[0], app.built(), app.calibrated()) == ("c", NAMES, ["c"])


def test_each_start_builds_others_for_two_minutes_at_most_and_leaves_none_half_done(start):
    app = start(build_seconds=45)
    app.work("a")
    assert app.built() == app.started == ["a", "b", "c"]  # A third spare build would end after 135 s.
    again = start(build_seconds=45)
    again.work("a")
    assert (again.started, again.now) == (["d", "e"], 90)


def test_a_model_too_slow_for_one_build_starts_none_that_is_not_selected(start):
    app = start(build_seconds=130)
    app.work("a")
    assert app.started == app.calibrated() == ["a"]


def test_a_start_that_has_built_nothing_finds_a_model_too_slow_within_one_step(start):
    start(build_seconds=400).work("a")
    again = start(build_seconds=400)
    again.work("a")
    assert (again.now, again.built(), again.in_progress()) == (20, ["a"], {})


def test_a_spare_build_that_turns_slow_is_given_up_at_about_two_minutes(start):
    app = start(build_seconds=10)
    app.work("a", until=lambda: app.calibrated())
    app.build_seconds = 300
    app.work("a")
    assert app.now - 10 <= 135 and app.built() == ["a"] and not app.in_progress()


@pytest.mark.parametrize("how", ["set", "added", "used by a request", "swept"])
def test_a_fader_that_is_asked_for_is_calibrated_though_another_is_selected(start, how):
    app = start(build_seconds=130)
    directions, steering = app.runtime.directions, app.runtime.steering
    if how == "set":
        steering.set({"d": Setting(1)})
    elif how == "added":
        directions.add("d")
    elif how == "used by a request":
        directions.blocking_fader({"d": Setting(1), "e": Setting(0)})
    else:
        directions.require("d")
        app.scheduler.start(ask(sweep=ReplySweep("d", (-1, 1))), steering.state)
    app.work("a")
    steering.set_all({})
    app.work("a")
    assert app.built() == app.calibrated() == ["a", "d"]


def test_a_fader_that_was_passed_over_rests_and_its_build_resumes_when_it_is_selected_again(start):
    app = start(build_seconds=400)
    app.work("b", until=lambda: app.statuses["b"].progress == 0.25)
    assert app.in_progress() == {"b": "building"}
    app.scheduler.step(["a"])
    assert app.in_progress() == {"a": "building"}
    app.work("a")
    assert (app.built(), app.in_progress(), app.statuses["b"].stage) == (["a"], {}, "waiting")
    app.work("b")
    assert (app.calibrated(), app.started, app.now) == (["a", "b"], ["b", "a"], 800)


def test_a_calibration_that_was_left_rests_and_resumes(start):
    app = start(build_seconds=400)
    app.work("a")
    whole = app.passes
    app.work("b", until=lambda: app.passes > 1.8 * whole)
    assert app.in_progress() == {"b": "calibrating"}
    app.work("a")
    assert (app.calibrated(), app.in_progress()) == (["a"], {})
    app.work("c")
    before = app.passes
    app.work("b")
    assert app.calibrated() == ["a", "b", "c"] and app.passes - before < whole / 2


def test_no_fader_shows_progress_while_a_reply_has_the_model(start):
    app = start(build_seconds=400)
    app.work("a", until=app.in_progress)
    app.scheduler.start(ask(), app.runtime.steering.state)
    app.scheduler.step(["a"])
    assert not app.in_progress()
    app.work("a", until=app.in_progress)
    assert app.statuses["a"].progress == 0.1
