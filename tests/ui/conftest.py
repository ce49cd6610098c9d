from contextlib import asynccontextmanager

import pytest

from steertui.directions.manager import DirectionManager
from steertui.engine.options import Options
from steertui.model.setup import LoadOptions
from steertui.ui.app import SteerApp
from steertui.ui.launch import Launch
from tests.support import until


@pytest.fixture
def running(folder, monkeypatch):
    """Opens the app on a tiny model. Unless `background` is set, directions are built only when a fader moves."""

    @asynccontextmanager
    async def running(size=(120, 36), background=False, loaded=True, keymap=None, **launch):
        if not background:
            monkeypatch.setattr(DirectionManager, "next_idle_job", lambda manager, selected: None)
        app = SteerApp(
            Launch(**{"load_options": LoadOptions(str(folder)), "options": Options(max_tokens=20), **launch}), keymap
        )
        async with app.run_test(size=size, notifications=True) as pilot:
            if loaded and app.live:
                await until(lambda: app.live.live_state.setup)
            yield app, pilot

    return running
