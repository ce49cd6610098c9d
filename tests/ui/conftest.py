from contextlib import asynccontextmanager

import pytest

from steertui.directions.library import Library
from steertui.engine.options import Options
from steertui.model.setup import Choice
from steertui.ui.app import SteerApp
from steertui.ui.launch import Launch
from tests.support import until


@pytest.fixture
def running(folder, monkeypatch):
    """Opens the app on a tiny model. Unless `background` is set, directions are built only when a fader moves."""

    @asynccontextmanager
    async def running(size=(120, 36), background=False, loaded=True, keymap=None, **launch):
        if not background:
            monkeypatch.setattr(Library, "next", lambda library, selected: None)
        app = SteerApp(Launch(**{"choice": Choice(str(folder)), "options": Options(max_tokens=20), **launch}), keymap)
        async with app.run_test(size=size, notifications=True) as pilot:
            if loaded and app.live:
                await until(lambda: app.live.feed.setup)
            yield app, pilot

    return running
