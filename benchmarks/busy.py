"""Measure how much speed is left while another program keeps one core busy."""

import subprocess
import sys

from benchmarks.common import PROMPTS, endless, spread, with_faders
from steertui.engine.options import DEFAULTS
from steertui.engine.requests import MessageRequest
from steertui.model.setup import LoadOptions

RUNS = 5


def run(model: str) -> None:
    runtime = with_faders(endless(LoadOptions(model)))

    def speed() -> float:
        tokens = runtime.generate(MessageRequest(PROMPTS[0], DEFAULTS.changed(max_tokens=96))).tokens
        return 1000 * (len(tokens) - 1) / (tokens[-1].ms - tokens[0].ms)

    speed()
    alone, shared = [], []
    for _ in range(RUNS):
        alone.append(speed())
        with subprocess.Popen([sys.executable, "-c", "while True: pass"]) as busy:
            try:
                shared.append(speed())
            finally:
                busy.kill()
    print(f"alone: {spread(alone, 'tok/s')}\nbeside a busy program: {spread(shared, 'tok/s')}")
    print(f"left: {spread([100 * slow / fast for slow, fast in zip(shared, alone, strict=True)], '%')}")
