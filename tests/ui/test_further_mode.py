"""The terminal and the desk know no modes of their own. These tests add one to the registry, and choose it."""

import numpy as np
import pytest
from msgspec.structs import replace
from playwright.sync_api import expect

from steertui.steering.modes import MODES
from steertui.steering.modes.mode import Mode
from steertui.steering.state import Setting
from tests.support import direction, shows, wait
from tests.ui.test_live import written
from tests.web.conftest import open_page, served  # noqa: F401

CALIBRATED = replace(direction("joy"), calibrated=True, recommended=4.0, eased_range=(-1.0, 7.0), recommended_as="lid")
"""It was calibrated in the new mode, in which seven steps of 1 reach the top of its fluent range."""


@pytest.fixture(autouse=True)
def lid(monkeypatch):
    mode = Mode(
        "lid", "keep a lid on", "It never passes this level", lambda now, strength, part: np.minimum(now, strength)
    )
    monkeypatch.setitem(MODES, "lid", mode)


async def test_the_mode_key_reaches_it_and_the_screen_names_it(running):
    async with running((80, 24)) as (app, pilot):
        await pilot.press("=", "1", "enter", *["slash"] * (len(MODES) - 1), "right", "enter")
        assert app.live.steering.state.setting("joy").mode == "lid"
        await written(app)
        for words in ("keep a lid on", "It never passes this level", "joy lid +"):
            await shows(app, words)
        await pilot.press("slash")
        assert app.live.steering.state.setting("joy").mode == "add"


async def test_a_fader_that_was_calibrated_in_it_moves_in_it(running):
    async with running((80, 24)) as (app, pilot):
        app.live.steering.update(lambda state: state.with_direction(CALIBRATED))
        await pilot.press("right", "right")
        assert app.live.steering.state.setting("joy") == Setting(2, mode="lid")


def test_the_desk_offers_it_and_steps_as_the_terminal_does(served, open_page):  # noqa: F811
    steering = served.service.steering
    steering.update(lambda state: state.with_direction(CALIBRATED))
    desk = open_page(f"/admin?key={served.key}")
    expect(desk.locator("#modes")).to_contain_text("lid: It never passes this level.")
    desk.get_by_label("Mode of pirate").select_option(label="keep a lid on")
    for _ in range(2):
        desk.get_by_role("slider", name="joy").press("ArrowRight")
    wait(lambda: steering.state.settings == {"pirate": Setting(mode="lid"), "joy": Setting(2, mode="lid")})
