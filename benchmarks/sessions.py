"""Time listing many sessions, and opening and scrubbing a long one. Both are made from the shipped demo."""

import asyncio
import gc
import random
import statistics
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

from msgspec.structs import replace

from benchmarks.common import spread
from steertui.engine.record.events import LaneEnded, StateChanged, TokenGenerated
from steertui.model.setup import LoadOptions
from steertui.sessions import index, reader
from steertui.sessions.format import summarise
from steertui.sessions.writer import Writer, folder
from steertui.ui.app import SteerApp
from steertui.ui.launch import Launch
from steertui.ui.panes.sessions import SessionsPane
from steertui.ui.screens.replay import ReplayScreen

SESSIONS = 5000
TURNS, TOKENS = 200, 500
RUNS = 15


def _long_session() -> Path:
    """Each step has three lanes and a reading. No two turns have the same text, so no drawing is cached."""
    demo = reader.read(index.find("demo")).transcript
    first, *others = demo.directions.values()
    source, writer, rng = demo.replies[0], Writer.create(first), random.Random(0)
    steps = zip(zip(*source.ids, strict=False), zip(*source.texts, strict=False), source.tokens, strict=False)
    token_events = [TokenGenerated(0, 0, ids, texts, moment.reading) for ids, texts, moment in steps]
    for direction in others:
        writer.append(direction)
    for turn in range(TURNS):
        writer.append(replace(source.started, id=turn, parent=turn - 1 if turn else None))
        for token in range(TOKENS):
            if token % 50 == 0:
                writer.append(StateChanged(token, dict(rng.choice(source.schedule)[1].settings)))
            writer.append(replace(rng.choice(token_events), index=token, ms=70 * token))
        for lane in range(len(source.ids)):
            writer.append(LaneEnded(lane, "limit"))
    writer.append(summarise(demo, "long"))
    writer.close()
    return writer.path


async def _until(condition: Callable[[], object]) -> None:
    while not condition():
        await asyncio.sleep(0.002)


async def _drawn(app: SteerApp) -> None:
    done = asyncio.Event()
    app.screen.call_after_refresh(done.set)
    await done.wait()


async def _list() -> float:
    began = time.perf_counter()
    app = SteerApp(Launch(LoadOptions(""), browse=True))
    async with app.run_test(size=(120, 36)):
        await _until(lambda: len(app.screen.query_one(SessionsPane).entries) >= SESSIONS)
        await _drawn(app)
        return time.perf_counter() - began


async def _open(path: Path, steps: dict[str, list[float]]) -> float:
    gc.collect()  # The run before leaves its app and its session behind.
    began = time.perf_counter()
    app = SteerApp(Launch(LoadOptions(""), browse=True, session=reader.read(path)))
    async with app.run_test(size=(120, 36)):
        await _drawn(app)
        opened = time.perf_counter() - began
        screen = app.screen
        assert isinstance(screen, ReplayScreen)
        screen.player.step(0)
        moves = {"scrub": partial(screen.action_run, "scrub_on"), "step": partial(screen.action_run, "step_back")}
        for name, move in moves.items():
            for _ in range(39):
                began = time.perf_counter()
                move()
                await _drawn(app)
                steps.setdefault(name, []).append(1000 * (time.perf_counter() - began))
    return opened


def run(model: str) -> None:
    path = _long_session()
    steps: dict[str, list[float]] = {}
    opens = [asyncio.run(_open(path, steps)) for _ in range(RUNS)]
    print(f"open {TURNS * TOKENS:,} tokens ({path.stat().st_size / 1e6:.0f} MB): {spread(opens, 's')}")
    for name, times in steps.items():
        slow = statistics.quantiles(times, n=20)[-1]
        print(f"{name}, until drawn: median {statistics.median(times):.0f} ms, 95th percentile {slow:.0f} ms")
    demo = index.find("demo").read_bytes()
    for number in range(SESSIONS):
        (folder() / f"{number:05}.jsonl").write_bytes(demo)
    print(f"list {SESSIONS:,} sessions: {spread([asyncio.run(_list()) for _ in range(RUNS)], 's')}")
