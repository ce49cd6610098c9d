"""How often new tokens are drawn. The screen and the model share Python's lock, so each frame holds the model up."""

import time

_SHARE = 0.06
_LONGEST_WAIT = 0.25


class FramePacer:
    def __init__(self) -> None:
        self.begin()

    def begin(self) -> None:
        self._began, self._used = time.monotonic(), time.thread_time()

    def due(self) -> bool:
        """Whether all that this thread has done since the last frame began is a small share of the time since."""
        return time.monotonic() - self._began >= min(_LONGEST_WAIT, (time.thread_time() - self._used) / _SHARE)
