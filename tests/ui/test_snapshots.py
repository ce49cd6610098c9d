"""The main screens against `snapshots/`. After a change that is meant, run with UPDATE=1 and read the diff.

A snapshot is the screen's text, and a digest of its styles. A failure leaves a picture to look at.
"""

import hashlib
import os
import time
from contextlib import suppress
from pathlib import Path

import pytest

from steertui.runtime.service import Service
from steertui.runtime.service_events import ModelLoaded
from steertui.sessions import index, reader
from steertui.steering import presets
from steertui.steering.state import Setting
from steertui.ui.panes.sessions import SessionsPane
from tests.support import screen_text, until

SMALL, MEDIUM, LARGE = (80, 24), (120, 36), (200, 50)
# By name: how the app starts, its size, the keys to press, and the environment.
SCREENS = {
    "welcome": ("new", SMALL, [], {}),
    "chat": ("chat", SMALL, [], {}),
    "chat_wide": ("chat", LARGE, [], {}),
    "inspect_light": ("chat", MEDIUM, ["f9", "ctrl+t", "left_square_bracket", "ctrl+g"], {}),
    "no_color": ("chat", SMALL, [], {"NO_COLOR": "1"}),
    "sixteen_colours": ("chat", SMALL, [], {"TERM": "xterm", "COLORTERM": ""}),
    "help": ("new", SMALL, ["f1"], {}),
    "settings": ("new", SMALL, ["f3", *["tab"] * 10, "space"], {}),
    "faders": ("chat", SMALL, ["ctrl+d", "down", "h"], {}),
    "inspect": ("chat", SMALL, ["ctrl+t", "left_square_bracket"], {}),
    "presets": ("chat", SMALL, ["ctrl+k"], {}),
    "replay": ("replay", MEDIUM, ["right", "home", "n", "full_stop"], {}),
    "sessions": ("list", SMALL, [], {}),
}


def styles(app):
    return [str(it.style) for line in app.screen._compositor.render_strips() for it in line for _ in it.text]


def taken(app):
    digest = hashlib.sha256("".join(styles(app)).encode()).hexdigest()[:16]
    return "".join(f"{line.rstrip()}\n" for line in screen_text(app).split("\n")) + f"\nstyles {digest}\n"


@pytest.fixture(autouse=True)
def utc():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TZ", "UTC")
        time.tzset()
        yield
    time.tzset()


@pytest.mark.parametrize("name", SCREENS)
async def test_the_screen_is_as_it_was(name, running, monkeypatch, tmp_path):
    start, size, keys, environment = SCREENS[name]
    demo = reader.read(index.find("demo"))
    reply = demo.transcript.replies[0]
    for variable, value in environment.items():
        monkeypatch.setenv(variable, value)
    monkeypatch.setattr(
        Service, "open", lambda service, load_options: service._emit(ModelLoaded(reply.started.setup, load_options))
    )
    presets.save("Sad pirate", {"joy": Setting(-2), "pirate": Setting(1.5)})
    launch = {"replay": {"browse": True, "session": demo}, "list": {"browse": True}}.get(start, {})
    async with running(size, **launch) as (app, pilot):
        await until(lambda: all(pane.entries for pane in app.screen.query(SessionsPane)))
        if start == "chat":
            live = app.live
            await until(lambda: not live.live_state._switches)  # The worker's new session would replace the demo.
            live.live_state.transcript, live.live_state.head, live.live_state.shown = demo.transcript, reply, reply
            live.steering.update(lambda _: reply.state_at(len(reply.tokens)))
            live.draw()
        await pilot.press(*keys)
        snapshot = Path(__file__).with_name("snapshots") / f"{name}.txt"
        if os.environ.get("UPDATE"):
            await pilot.pause(1)
            snapshot.write_text(taken(app), "utf-8")
        with suppress(AssertionError):
            await until(lambda: taken(app) == snapshot.read_text("utf-8"), 10)
        (picture := tmp_path / f"{name}.svg").write_text(app.export_screenshot(), "utf-8")
        assert taken(app) == snapshot.read_text("utf-8"), f"See {picture}"
        if environment:
            assert not any("#" in it for it in styles(app)) and any("underline" in it for it in styles(app))
