"""Record the shipped sessions by pressing keys in the real app on `smol`.

Run it from the repository's root: .venv/bin/python scripts/record.py
"""

import asyncio
import shutil
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from textual.pilot import Pilot

from steertui.engine.options import DEFAULTS
from steertui.model.setup import LoadOptions
from steertui.ui.app import SteerApp
from steertui.ui.launch import Launch
from steertui.ui.screens.live import LiveScreen

Turn = tuple[str, Mapping[int, tuple[str, Sequence[str]]]]
"""A message, and the keys to press on a fader once the reply has so many tokens."""

RECORDINGS: dict[str, list[Turn]] = {
    "demo": [("Describe a rainy Monday morning in the city.", {18: ("pirate", ["asterisk"])})],
    "moods": [
        (
            "What is it like to spend a day in a library?",
            {6: ("joy", ["asterisk"]), 70: ("joy", ["0", "comma", "comma"])},
        ),
    ],
    "french": [("Tell me a story about a cat on a train.", {16: ("french", ["asterisk"])})],
}


async def until(condition: Callable[[], object]) -> None:
    while not condition():
        await asyncio.sleep(0.02)


async def calibrate_first_faders(live: LiveScreen) -> None:
    """Select the first four faders in turn until each is calibrated. Then select the first again."""
    for name in live.controls.names[:4]:
        live.controls.select(name)
        while not ((direction := live.steering.state.directions.get(name)) and direction.calibrated):
            await asyncio.sleep(0.02)
    live.controls.select(live.controls.names[0])


async def converse(live: LiveScreen, pilot: Pilot[None], turn: Turn) -> None:
    message, moves = turn
    live_state = live.live_state
    before = len(live_state.transcript.replies)
    live.prompt.text = message
    pilot.app.simulate_key("enter")  # `pilot.press` would wait for the CPU to be idle.
    await until(lambda: len(live_state.transcript.replies) > before)
    reply = live_state.transcript.replies[-1]
    for token, (fader, keys) in moves.items():
        while len(reply.tokens) < token and reply.generating:
            await asyncio.sleep(0.02)
        live.controls.select(fader)
        for key in keys:
            pilot.app.simulate_key(key)
            await asyncio.sleep(0.2)
    await until(lambda: all(reply.endings))
    await pilot.pause(0.5)


async def record() -> None:
    app = SteerApp(Launch(LoadOptions("smol"), DEFAULTS.changed(max_tokens=160)))
    async with app.run_test(size=(120, 36)) as pilot:
        live = app.live
        assert live
        await calibrate_first_faders(live)
        for name, turns in RECORDINGS.items():
            await pilot.press("ctrl+n", ")")
            for turn in turns:
                await converse(live, pilot, turn)
            assert live.live_state.path
            shutil.copyfile(live.live_state.path, Path("sessions") / f"{name}.jsonl")


asyncio.run(record())
