"""Run a command in a pseudo-terminal of 120 × 36, and watch what it draws."""

import fcntl
import os
import pty
import re
import select
import subprocess
import sys
import termios
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager

_PATIENCE = 1800
_USUALLY_ON = (b"7", b"25")
"""The terminal's switches for wrapping and the cursor."""


class Terminal:
    def __init__(self, process: "subprocess.Popen[bytes]", descriptor: int, modes: object) -> None:
        self.process, self._descriptor, self._modes = process, descriptor, modes
        self._seen = self._history = b""

    def type(self, keys: str) -> None:
        self._seen = b""
        os.write(self._descriptor, keys.encode())

    def until(self, pattern: str, patience: float = _PATIENCE) -> re.Match[bytes]:
        end = time.perf_counter() + patience
        while not (match := re.search(pattern.encode(), self._seen)):
            if time.perf_counter() > end or (not self._read(0.5) and self.process.poll() is not None):
                raise TimeoutError(f"It never showed {pattern!r}. Last: {self._history[-2000:]!r}")
        return match

    def wait(self, seconds: float) -> None:
        end = time.perf_counter() + seconds
        while (left := end - time.perf_counter()) > 0:
            self._read(left)

    def end(self, patience: float = 60) -> int:
        """Wait for the command's exit status."""
        end = time.perf_counter() + patience
        while self._read(0.01) or self.process.poll() is None:
            if time.perf_counter() > end:
                raise TimeoutError("It never ended.")
        return self.process.returncode

    @property
    def restored(self) -> bool:
        """Whether the terminal is as the shell had it, and shows no traceback."""
        switches = dict(re.findall(rb"\x1b\[\?(\d+)([hl])", self._history))
        usual = all(last == (b"h" if switch in _USUALLY_ON else b"l") for switch, last in switches.items())
        return termios.tcgetattr(self._descriptor) == self._modes and usual and b"Traceback" not in self._history

    def _read(self, seconds: float) -> bool:
        if ready := bool(select.select([self._descriptor], [], [], seconds)[0]):
            data = os.read(self._descriptor, 1 << 16)
            self._seen, self._history = self._seen[-100:] + data, self._history[-(1 << 18) :] + data
        return ready


@contextmanager
def command(*arguments: str) -> Iterator[Terminal]:
    ours, theirs = pty.openpty()
    termios.tcsetwinsize(theirs, (36, 120))
    modes = termios.tcgetattr(ours)
    with subprocess.Popen(
        arguments,
        stdin=theirs,
        stdout=theirs,
        stderr=theirs,
        start_new_session=True,
        preexec_fn=lambda: fcntl.ioctl(0, termios.TIOCSCTTY, 0),  # So that Ctrl+C becomes a signal.
    ) as process:
        try:
            yield Terminal(process, ours, modes)
        finally:
            process.kill()
            os.close(ours)
            os.close(theirs)


def python_module(*arguments: str) -> AbstractContextManager[Terminal]:
    return command(sys.executable, "-m", *arguments)
