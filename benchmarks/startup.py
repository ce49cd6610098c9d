"""Time small commands, and the real app from a model that is downloaded but has no directions yet."""

import subprocess
import sys
import time
from collections.abc import Sequence

from benchmarks.common import spread
from benchmarks.terminal import python_module

RUNS = 5


def _times(model: str, patterns: Sequence[str]) -> list[float]:
    """List the time at which each pattern first appears on the screen, in seconds from the start of the process."""
    began, times = time.perf_counter(), []
    with python_module("steertui", "--model", model) as terminal:
        for pattern in patterns:
            terminal.until(pattern)
            times.append(time.perf_counter() - began)
    return times


def _command(line: str) -> float:
    began = time.perf_counter()
    subprocess.run([sys.executable, "-m", "steertui", *line.split()], check=True, capture_output=True)
    return time.perf_counter() - began


def run(model: str) -> None:
    for line in ("--help", "control set joy=1"):
        print(f"{line}: {spread([_command(line) for _ in range(3 * RUNS)], 's')}", flush=True)
    _command("control off")
    print(f"first frame: {spread([_times(model, ['help'])[0] for _ in range(RUNS)], 's')}", flush=True)
    loaded, usable, calibrated = _times(model, [r"\d+k? context", "provisional", "✓ works|no effect found"])
    print(f"model loaded: {loaded:.1f} s after the start")
    print(f"first fader usable: {usable - loaded:.1f} s after that")
    print(f"first fader calibrated: {calibrated - loaded:.1f} s after the model loaded")
