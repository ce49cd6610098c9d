"""Run a command in a pseudo-terminal of 120 × 36, and watch what it draws."""

import os
import pty
import re
import select
import subprocess
import sys
import termios
import time
from collections.abc import Iterator
from contextlib import contextmanager

_PATIENCE = 1800


class Terminal:
    def __init__(self, descriptor: int) -> None:
        self._descriptor = descriptor
        self._seen = b""

    def type(self, keys: str) -> None:
        self._seen = b""
        os.write(self._descriptor, keys.encode())

    def until(self, pattern: str) -> None:
        while not re.search(pattern.encode(), self._seen):
            if not self._read(_PATIENCE):
                raise TimeoutError(f"The app never showed {pattern!r}.")

    def wait(self, seconds: float) -> None:
        end = time.perf_counter() + seconds
        while (left := end - time.perf_counter()) > 0:
            self._read(left)

    def _read(self, seconds: float) -> bool:
        if ready := bool(select.select([self._descriptor], [], [], seconds)[0]):
            self._seen = self._seen[-100:] + os.read(self._descriptor, 1 << 16)
        return ready


@contextmanager
def python_module(*arguments: str) -> Iterator[Terminal]:
    ours, theirs = pty.openpty()
    termios.tcsetwinsize(theirs, (36, 120))
    command = [sys.executable, "-m", *arguments]
    with subprocess.Popen(command, stdin=theirs, stdout=theirs, stderr=theirs, start_new_session=True) as process:
        os.close(theirs)
        try:
            yield Terminal(ours)
        finally:
            process.kill()
            os.close(ours)
