"""The app and the desk wake a worker that rests, and show no progress where there is none."""

import threading

import pytest

from steertui.directions import spare_time
from steertui.directions.manager import DirectionManager
from tests.support import screen_text, shows, until


@pytest.fixture(autouse=True)
def no_spare_time(monkeypatch):
    monkeypatch.setattr(spare_time, "BUDGET", 0)


def calibrated(app):
    return sorted(name for name, direction in app.live.steering.state.directions.items() if direction.calibrated)


def line_of(app, name):
    return next(line for line in screen_text(app).splitlines() if name in line and "┼" in line.replace("●", "┼"))


async def test_a_fader_is_worked_on_only_while_it_is_selected(running, monkeypatch):
    step, held = DirectionManager.step, threading.Event()

    def step_unless_held(manager, name):
        """While it is held, the worker takes one step of pirate's build and stays there."""
        step(manager, name)
        while held.is_set() and name == "pirate":
            threading.Event().wait(0.01)

    monkeypatch.setattr(DirectionManager, "step", step_unless_held)
    async with running(background=True) as (app, pilot):
        await until(lambda: calibrated(app) == ["joy"])
        held.set()
        await pilot.press("down")
        await shows(app, "building")
        await pilot.press("up")
        held.clear()
        await until(lambda: "not built yet" in line_of(app, "pirate"))
        assert list(app.live.steering.state.directions) == ["joy"]
        await pilot.press("down")
        await until(lambda: calibrated(app) == ["joy", "pirate"])


async def test_a_fader_from_the_command_line_is_calibrated_though_another_is_selected(running, concept_file):
    async with running(background=True, loaded=False, extra={"first": concept_file, "mood": concept_file}) as (app, _):
        await until(lambda: calibrated(app) == ["first", "mood"])


async def test_the_desk_does_not_take_the_selection_from_the_app(running):
    async with running(background=True, loaded=False) as (app, _):
        app.live.service.select_at_desk("pirate")
        await until(lambda: calibrated(app) == ["joy", "pirate"])
        assert list(app.live.steering.state.directions) == ["pirate", "joy"]
