from steertui.steering import presets
from steertui.steering.state import Setting
from tests.support import screen_text, shows, until, values_of


async def test_presets_are_found_again_after_a_restart(running, folder):
    async with running() as (app, pilot):
        await pilot.press("comma", "down", "full_stop", "ctrl+k", "s", *"[/b] sad", "enter")
        await shows(app, "1  [/b] sad  joy -1.0, pirate +1.0")
        await pilot.press("escape", "right_parenthesis", "down", "right", "ctrl+k", "s", *"[/B] sad", "enter")
        await shows(app, "already")
        await pilot.press("2", "enter")
        await shows(app, "2  [/B] sad2")
    assert presets.read()[0].model == str(folder)
    async with running() as (app, pilot):
        await pilot.press("ctrl+k", "2")
        await shows(app, "preset: [/B] sad2")
        assert (list(app.live.steering.state.settings), app.live.controls.selected) == (["poetic"], "poetic")
        await pilot.press("greater_than_sign")
        assert values_of(app.live.steering.state.settings) == {"joy": -1.0, "pirate": 1.0}
        await pilot.press("right")
        await until(lambda: "preset:" not in screen_text(app))
        await pilot.press("ctrl+k", "u", "y", "down", "d", "y")
        await until(lambda: len(presets.read()) == 1)
        assert presets.read()[0].faders == app.live.steering.state.settings


async def test_a_preset_with_an_unknown_direction_moves_nothing_and_can_be_stepped_past(running):
    async with running() as (app, pilot):
        await pilot.press("greater_than_sign")
        assert app.live.prompt.text == ">"
        presets.save("lost", {"joy": Setting(1), "gone": Setting(1)})
        presets.save("fine", {"joy": Setting(2)})
        await pilot.press("backspace", "greater_than_sign")
        await shows(app, "The preset 'lost' sets gone")
        assert not app.live.steering.state.settings
        await pilot.press("greater_than_sign")
        assert values_of(app.live.steering.state.settings) == {"joy": 2}
