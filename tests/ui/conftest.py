import threading
from contextlib import asynccontextmanager

import pytest

from steertui.directions.library import Library
from steertui.engine.options import Options
from steertui.model.setup import Choice
from steertui.studio.conversation import Conversation
from steertui.ui.app import SteerApp
from steertui.ui.launch import Launch
from tests.support import until


class Gate:
    """Holds the worker before a token, so that a key can be pressed at a known place."""

    def __init__(self):
        self._changed = threading.Condition()
        self._at = None

    def hold_at(self, token):
        with self._changed:
            self._at = token
            self._changed.notify_all()

    def passes(self, token):
        with self._changed:
            return self._changed.wait_for(lambda: token != self._at, timeout=0.02)


@pytest.fixture
def gate(monkeypatch):
    gate, step = Gate(), Conversation.step
    monkeypatch.setattr(
        Conversation, "step", lambda it: step(it) if gate.passes(len(it.transcript.replies[-1].tokens)) else None
    )
    return gate


@pytest.fixture
def running(folder, monkeypatch):
    """Opens the app on a tiny model. Unless `background` is set, directions are built only when a fader moves."""

    @asynccontextmanager
    async def running(size=(120, 36), background=False, loaded=True, **launch):
        if not background:
            monkeypatch.setattr(Library, "next", lambda library, selected: None)
        app = SteerApp(Launch(**{"choice": Choice(str(folder)), "options": Options(max_tokens=20), **launch}))
        async with app.run_test(size=size, notifications=True) as pilot:
            if loaded and app.live:
                await until(lambda: app.live.feed.setup)
            yield app, pilot

    return running
