"""Limit how often new tokens are drawn. The screen and the model share the GIL, so each frame holds the model up."""

import time

_MAX_CPU_LOAD = 0.06
_LONGEST_WAIT = 0.25


class FramePacer:
    def __init__(self) -> None:
        self.begin()

    def begin(self) -> None:
        self._began, self._cpu_time = time.monotonic(), time.thread_time()

    def due(self) -> bool:
        """Say whether this thread's CPU time since the last frame began is a small part of the time that passed."""
        elapsed = time.monotonic() - self._began
        return elapsed >= min(_LONGEST_WAIT, (time.thread_time() - self._cpu_time) / _MAX_CPU_LOAD)
