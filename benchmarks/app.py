"""Measure what the screen costs, with the real app in a pseudo-terminal, drawing and not drawing by turns.

Without drawing it runs what `steertui generate` runs: the same loop, lanes and log. Taking turns within one reply
cancels the machine's swings. Run as a module, this is that app.
"""

import random
import statistics
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from benchmarks.common import PROMPTS, endless, spread
from benchmarks.terminal import Terminal, python_module
from steertui.engine.options import DEFAULTS
from steertui.engine.record.transcript import Reply
from steertui.model.setup import LoadOptions
from steertui.sessions import reader
from steertui.sessions.writer import folder
from steertui.steering.state import Setting

WINDOW = 32
"""The number of tokens in a window. Even windows are drawn."""
LONG = 4224
KEYS = 200
_PATIENCE = 3600


@contextmanager
def _app(model: str, tokens: int, by_turns: bool = True) -> Iterator[Terminal]:
    with python_module("benchmarks.app", model, str(tokens), str(int(by_turns))) as terminal:
        terminal.until("provisional|works")
        yield terminal


def _send(terminal: Terminal, turn: int) -> None:
    if turn == 0:
        for earlier in folder().glob("*.jsonl"):
            earlier.unlink()
    before, deadline = _ended_at(), time.monotonic() + _PATIENCE
    terminal.type(f"{PROMPTS[6]}\r")
    while _ended_at() <= before:
        if time.monotonic() > deadline:
            raise TimeoutError(f"Turn {turn + 1} never ended.")
        terminal.wait(0.5)
    terminal.wait(1)


def _ended_at() -> int:
    """Return the log's size, or 0 while a reply is being generated. One read tells both, as the log grows meanwhile."""
    for path in sorted(folder().glob("*.jsonl"))[-1:]:
        with path.open("rb") as file:
            file.seek(max(0, path.stat().st_size - 1000))
            *_, last, rest = b"", *file.read().split(b"\n")
            return file.tell() if last.startswith(b'{"type":"summary"') and not rest else 0
    return 0


def _replies() -> list[Reply]:
    return reader.read(max(folder().glob("*.jsonl"))).transcript.replies


def _compare(where: str, stretches: Sequence[tuple[Reply, int]]) -> None:
    """Each stretch is a drawn window and the undrawn one after it."""
    boundaries = [[reply.tokens[at + WINDOW * window].ms for window in range(3)] for reply, at in stretches]
    ratios = [(end - middle) / (middle - start) for start, middle, end in boundaries]
    speed = statistics.median(1000 * WINDOW / (end - middle) for _, middle, end in boundaries)
    print(f"{where}: {spread(ratios, 'of')} the {speed:.1f} tokens/s without drawing", flush=True)


def run(model: str) -> None:
    with _app(model, LONG, by_turns=False) as terminal:
        terminal.type(f"{PROMPTS[6]}\r")
        terminal.until("tokens/s")
        rng, delays = random.Random(0), []
        for press in range(KEYS):
            terminal.wait(rng.uniform(0.1, 0.3))
            began = time.perf_counter()
            terminal.type("\x1b[D" if press % 2 == 0 else "\x1b[C")
            terminal.until(r"\+0\.[5-9]" if press % 2 == 0 else r"\+1\.0")
            delays.append(1000 * (time.perf_counter() - began))
    print(f"key to fader: {spread(delays, 'ms')}; 95th percentile {statistics.quantiles(delays, n=20)[-1]:.0f} ms")

    with _app(model, LONG) as terminal:
        _send(terminal, 0)
    (reply,) = _replies()
    _compare("tokens 0 to 640", [(reply, at) for at in range(0, 640, 2 * WINDOW)])
    _compare("tokens 3,520 to 4,160", [(reply, at) for at in range(3520, 4160, 2 * WINDOW)])

    firsts = []
    with _app(model, 2 * WINDOW + 1) as terminal:
        for _ in range(5):
            terminal.type("\x0e")
            terminal.wait(1.1)
            _send(terminal, 0)
            firsts.append(_replies()[0].tokens[0].ms)
        for turn in range(1, 54):
            _send(terminal, turn)
    replies = _replies()
    _compare("turns 45 to 54", [(reply, 0) for reply in replies[44:]])
    print(f"first token of turn 1: {spread(firsts, 'ms')}")
    print(f"first token of turns 18 to 22: {spread([reply.tokens[0].ms for reply in replies[17:22]], 'ms')}")


def _main(model: str, tokens: str, by_turns: str) -> None:
    from unittest.mock import patch

    from steertui.ui.app import SteerApp
    from steertui.ui.launch import Launch
    from steertui.ui.screens.live import LiveScreen

    draw = LiveScreen.draw

    def sometimes(screen: LiveScreen) -> None:
        shown = screen.live_state.shown
        if not (int(by_turns) and shown and shown.generating and (len(shown.tokens) - 1) // WINDOW % 2):
            draw(screen)

    loaded = endless(LoadOptions(model))
    with (
        patch.object(LiveScreen, "draw", sometimes),
        patch("steertui.runtime.steerable_model.load_model", lambda *_: loaded),
    ):
        app = SteerApp(Launch(LoadOptions(model), DEFAULTS.changed(max_tokens=int(tokens))))
        assert app.live
        app.live.steering.set({"joy": Setting(1.0)})
        app.run()


if __name__ == "__main__":
    _main(*sys.argv[1:])
