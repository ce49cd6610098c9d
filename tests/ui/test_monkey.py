"""Random keys, pastes, clicks, resizes and saves of the control file. `make monkey` takes 10,000 steps."""

import asyncio
import faulthandler
import json
import os
import random
import sys
import time
from collections import Counter

from textual import events
from textual.geometry import Size

from steertui.engine.options import Options
from steertui.runtime import steerable_model
from steertui.sessions import reader, writer
from steertui.ui import keys
from steertui.ui.screens.replay import ReplayScreen
from tests.support import findings, until

STEPS, SEED = int(os.environ.get("STEPS", 300)), int(os.environ.get("SEED", 0))
STEPS_A_START = 500
QUITS = ("ctrl+q", "ctrl+c")
KEYS = [key for group in keys.GROUPS.values() for it in group for key in it.keys.split(",") if key not in QUITS]
KEYS += ["tab", "shift+tab", "backspace", "ctrl+j", "ctrl+z", "ctrl+w", "ctrl+u", *"suyn12aht"]
PASTES = (
    "Hi",
    "[/INST] [b]x[/",
    "\x1b[2J\x00\r\n",
    "空气 🙂 é",
    "=1e9",
    "=-2",
    "=ablate",
    "x y " * 400,
    "a.csv",
    "~no_such_user/a.md",
    "joy",
    "\n",
)
SAVES = ("", "{", '{"joy": NaN}', '{"nobody": 1}', "[1]", '{"joy": "clamp:1", "pirate": {"value": 3, "on": false}}')


def resize(app, width, height):
    app._driver._size = width, height
    app.post_message(events.Resize(Size(width, height), Size(width, height)))


def click(app, chance):
    x, y = chance.randrange(app.size.width), chance.randrange(app.size.height)
    button = chance.choice((1, 1, 3))
    for kind in chance.choice(((events.MouseDown, events.MouseMove, events.MouseUp), (events.MouseScrollUp,))):
        app.post_message(kind(None, x, y, 0, 0, button, False, False, False))


def step(app, chance, control):
    match chance.choices(
        ("key", "leave", "send", "replay", "paste", "click", "resize", "save"), (60, 12, 4, 3, 6, 6, 3, 5)
    )[0]:
        case "key":
            app.simulate_key(chance.choice(KEYS))
        case "leave":
            app.simulate_key("escape")
        case "send":
            for key in ("ctrl+u", "H", "enter"):
                app.simulate_key(key)
        case "replay":
            app.simulate_key("ctrl+o")
            app.set_timer(0.3, lambda: app.simulate_key("enter"))
        case "paste":
            app.post_message(events.Paste(chance.choice(PASTES)))
        case "click":
            click(app, chance)
        case "resize":
            resize(
                app, *chance.choice(((80, 24), (200, 50), (120, 36), (chance.randint(1, 130), chance.randint(1, 40))))
            )
        case "save":
            sound = json.dumps({chance.choice(("joy", "pirate", "code")): chance.choice((0, 1.5, -100, 100))})
            control.write_text(chance.choice((sound, sound, chance.choice(SAVES))))


def doing(app):
    live = app.live
    if isinstance(app.screen, ReplayScreen):
        return "replay"
    building = any(it.stage in ("building", "calibrating") for it in list(live.service.statuses.values()))
    return (
        "loading"
        if not live.live_state.setup
        else "writing"
        if live.live_state.generating
        else "building"
        if building
        else "idle"
    )


async def answers(app):
    """The screen draws again, and the model's thread takes a task."""
    drawn, done = [], []
    app.live.service._worker.submit(lambda: done.append(True))
    # It is asked again and again, since a screen that closes drops what it was asked.
    await until(lambda: app._exception or (app.screen.call_after_refresh(drawn.append, True) and drawn and done))


async def test_a_monkey_breaks_nothing_and_every_session_verifies(running, model, home, monkeypatch, request):
    request.addfinalizer(faulthandler.cancel_dump_traceback_later)

    def load(choice, report, revisions_in_use):
        """Whichever model is picked, it is the tiny one, and takes a while."""
        for share in range(20):
            report("Loading", share / 20)
            time.sleep(0.03)
        return model

    monkeypatch.setattr(steerable_model, "load", load)
    chance, states, told = random.Random(SEED), Counter(), set()
    for start in range(0, STEPS, STEPS_A_START):
        monkeypatch.setenv("STEERTUI_HOME", str(data := home / str(start // (3 * STEPS_A_START))))
        async with running(background=True, loaded=False, options=Options(max_tokens=120)) as (app, _):
            monkeypatch.setattr(app, "exit", lambda *_, **__: None)  # The palette offers to quit.
            app.live.action_suggest(0)
            for number in range(min(STEPS_A_START, STEPS - start)):
                faulthandler.dump_traceback_later(180, exit=True, file=sys.__stderr__)  # If the event loop hangs.
                step(app, chance, data / "control.json")
                await asyncio.sleep(chance.choice((0, 0.005, 0.05)))
                states[doing(app)] += 1
                told |= {it.message for it in app._notifications}
                assert app.is_running and not app._exception
                if number % 20 == 19:
                    await answers(app)
            await answers(app)
        app.live.service.close(60)
    paths = sorted(home.glob(f"*/{writer.folder().name}/*.jsonl"))
    replies = [reply for path in paths for reply in reader.read(path).transcript.replies]
    print(f"{dict(states)}; {len(replies)} replies in {len(paths)} sessions")
    assert replies and not any(any(findings(model, reader.read(path).transcript)) for path in paths)
    assert not [it for it in told if "Error" in it]
    assert not list(home.rglob(".draft-*"))
