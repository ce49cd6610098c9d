"""The real app in a pseudo-terminal, from a model that is downloaded but has no directions yet."""

import os
import pty
import re
import select
import subprocess
import sys
import termios
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from benchmarks.common import spread

RUNS = 5
_PATIENCE = 1800


@contextmanager
def _app(model: str) -> Iterator[int]:
    ours, theirs = pty.openpty()
    termios.tcsetwinsize(theirs, (36, 120))
    command = [sys.executable, "-m", "steertui", "--model", model]
    with subprocess.Popen(command, stdin=theirs, stdout=theirs, stderr=theirs, start_new_session=True) as process:
        try:
            yield ours
        finally:
            process.kill()
            os.close(ours)
            os.close(theirs)


def _times(model: str, signs: Sequence[str]) -> list[float]:
    """When each pattern first appears on the screen, in seconds from the start of the process."""
    began, times, seen = time.perf_counter(), [], b""
    with _app(model) as terminal:
        for sign in signs:
            while not re.search(sign.encode(), seen):
                if not select.select([terminal], [], [], _PATIENCE)[0]:
                    raise TimeoutError(f"The app never showed {sign!r}.")
                seen = seen[-100:] + os.read(terminal, 1 << 16)
            times.append(time.perf_counter() - began)
    return times


def run(model: str) -> None:
    print(f"first frame: {spread([_times(model, ['help'])[0] for _ in range(RUNS)], 's')}", flush=True)
    loaded, usable, calibrated = _times(model, ["· (fp|bf)(16|32)", "provisional", "✓ works|no effect found"])
    print(f"model loaded: {loaded:.1f} s after the start")
    print(f"first fader usable: {usable - loaded:.1f} s after that")
    print(f"first fader calibrated: {calibrated - loaded:.1f} s after the model loaded")
