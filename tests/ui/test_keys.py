from steertui.sessions import index, reader
from steertui.ui import keys
from steertui.ui.dialogs.new_direction import NewDirectionForm
from steertui.ui.dialogs.settings import SettingsForm
from steertui.ui.keymap import Keymap
from tests.support import screen_text, shows, values_of


async def test_changed_keys_run_their_commands_and_the_old_ones_do_not(running):
    changes = {"raise": ["]"], "settings": ["f2"], "new_direction": ["f3"], "help": ["f10"], "quit": ["ctrl+e"]}
    async with running(keymap=Keymap(changes)) as (app, pilot):
        await pilot.press("right", "right_square_bracket", "f1", "ctrl+q")
        assert values_of(app.live.steering.state.settings) == {"joy": 0.25} and app.screen is app.live
        assert "← ] strength" in screen_text(app) and "f10 help" in screen_text(app)
        for key, dialog in (("f2", SettingsForm), ("f3", NewDirectionForm)):
            await pilot.press(key)
            assert isinstance(app.screen, dialog)
            await pilot.press("escape")
        await pilot.press("f10")
        await shows(app, "]               Raise the strength a little")
        assert app.return_code is None
        await pilot.press("ctrl+e")
        assert app.return_code == 0


async def test_a_newer_command_gives_its_key_to_one_that_the_user_has_put_there(running):
    async with running(keymap=Keymap({"raise": ["ctrl+d"], "settings": ["ctrl+e"]})) as (app, pilot):
        await pilot.press("ctrl+d")
        assert values_of(app.live.steering.state.settings) == {"joy": 0.25} and "all faders" not in screen_text(app)
        await pilot.press("ctrl+e")
        assert isinstance(app.screen, SettingsForm)


async def test_every_command_does_something_on_its_screen(running):
    async with running() as (app, _):
        elsewhere = (keys.REPLAY, keys.LIST, keys.APP)
        live = [it for group in keys.GROUPS.values() if group not in elsewhere for it in group]
        assert set(app.live.commands) == {it.name for it in live}
    async with running(browse=True, session=reader.read(index.find("demo"))) as (app, _):
        assert set(app.screen.commands) == {it.name for it in (*keys.REPLAY, *keys.PANES)}
        assert all(hasattr(app, f"action_{it.name}") for it in keys.APP)
