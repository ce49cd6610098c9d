"""Measure how long Ctrl+C takes to give the terminal back in each state, and whether it leaves a half-written file."""

import os
import shlex
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from unittest.mock import patch

from benchmarks.terminal import python_module
from steertui.common import paths
from steertui.sessions import index

_LOADED = r"\d+k? context"
_UNFINISHED = (".draft-*", "*.incomplete", "*.tmp.*")


def _states(model: str) -> Iterator[tuple[str, str, list[str], float, str]]:
    """Yield each state's name, its command line, the patterns and keys by turns that lead to it, a last wait, and the
    environment variable, if any, that must name an empty folder."""
    app, generate = f"--model {model}", f"generate 'Tell me a long story.' --model {model}"
    for kind, line, first in (("app", app, ["help"]), ("generate", generate, [])):
        for seconds in (0.1, 0.3, *(halves / 2 for halves in range(1, 13))):
            yield f"{kind}: starting and importing", line, first if seconds > 0.3 else [], seconds, ""
        for seconds in (0, 0.3, 0.6):
            yield f"{kind}: downloading", line, ["Downloading"], seconds, "HF_HUB_CACHE"
        for seconds in (1, 4, 7, 10):
            yield f"{kind}: compiling", line, ["kernels ready"], seconds, "NUMBA_CACHE_DIR"
        for seconds in (0.1, 1):
            yield f"{kind}: quantizing", f"{line} --quantize int4", ["in int4"], seconds, ""
    for seconds in (0, 0.5, 1.5):
        yield "app: building", app, ["building"], seconds, "STEERTUI_HOME"
        yield "app: calibrating", app, [r"strength: \d"], seconds, ""
        yield "app: writing", app, [_LOADED, "\r", "tokens/s"], seconds, ""
        paste = f"\x1b[200~{'word ' * 3000}\x1b[201~"
        yield "app: reading a long prompt", app, [_LOADED, paste, "word", "\r", "Reading"], seconds, ""
        yield "app: is it real?", app, ["provisional", "\x1b[18~", "real"], seconds, ""
        yield "app: serving", f"{app} --serve --port 0", [_LOADED], seconds, ""
        yield "replay", "replay demo", ["help"], seconds, ""
        yield "generate: writing", generate, ["compiles them", "", "[a-z]+ [a-z]+ "], seconds, ""
        yield "serve", f"serve --model {model} --port 0", ["Desk"], seconds, ""
        yield "directions build", f"directions build --model {model} --concept poetic", ["calibrating"], 4 * seconds, ""
        yield "tune", f"tune pirate --model {model}", ["Tuning"], seconds, ""
        yield "replay --verify", "replay last --verify", ["Verifying"], seconds / 10, ""


def run(model: str) -> None:
    slowest: dict[str, list[float]] = {}
    for name, line, script, seconds, empty in _states(model):
        if os.environ.get("ONLY", "") not in name:
            continue
        with tempfile.TemporaryDirectory() as folder, patch.dict(os.environ, {empty: folder} if empty else {}):
            with python_module("steertui", *shlex.split(line)) as terminal:
                for number, step in enumerate(script):
                    if number % 2:
                        terminal.type(step)
                    else:
                        terminal.until(step, 300)
                terminal.wait(seconds)
                began = time.perf_counter()
                terminal.type("\x03")
                terminal.end()
                slowest.setdefault(name, []).append(time.perf_counter() - began)
                if not terminal.restored:
                    print(f"{name}, after {seconds} s: the terminal is not as it was")
            left = [path for root in (Path(folder), paths.home()) for name in _UNFINISHED for path in root.rglob(name)]
            left += [entry.path for entry in index.entries() if not entry.summary]
            if left:
                print(f"{name}, after {seconds} s: it left {left[0]}")
    for name, times in slowest.items():
        print(f"{name}: {max(times):.2f} s at most, of {len(times)}")
