"""Hold a reply back: pause it, let single tokens through, or limit its speed.

The forward pass itself waits, and not only the screen. So a fader that moves in the meantime lands on the next token.
"""

import math
import threading
import time
from collections.abc import Callable, Sized
from dataclasses import dataclass

from steertui.common.errors import UserError

FULL_SPEED = 0.0
READING_SPEED = 6.0
"""In tokens a second. That is about 270 words a minute."""
PACE_HELP = "The most tokens a second for your own replies. 6 is reading speed."


def checked_rate(rate: float) -> float:
    if rate != FULL_SPEED and not 0.1 <= rate <= 1000:
        raise UserError(f"The pace is from 0.1 to 1,000 tokens a second, or 0 for full speed, not {rate:g}.")
    return rate


@dataclass(frozen=True)
class Permit:
    """Leave to run one forward pass."""

    time: float
    is_step: bool


class Pace:
    """Any thread may change the pace. Only the worker asks for permits."""

    def __init__(self, wake: Callable[[], None] = lambda: None) -> None:
        self._wake = wake
        self._lock = threading.Lock()
        self._steps = 0
        self._last_token = -math.inf
        self.paused = False
        self.rate = FULL_SPEED
        """The most tokens a second."""

    @property
    def limited(self) -> bool:
        return self.paused or self.rate != FULL_SPEED

    @property
    def stepping(self) -> bool:
        """Whether a token that the user has asked for in a pause is yet to come."""
        return self._steps > 0

    def set_rate(self, rate: float) -> None:
        self.rate = checked_rate(rate)
        self._wake()

    def pause(self, paused: bool) -> None:
        with self._lock:
            self.paused, self._steps = paused, 0
        self._wake()

    def step(self) -> None:
        """Pause, and let one more token through."""
        with self._lock:
            self.paused, self._steps = True, self._steps + 1
        self._wake()

    def seconds_to_wait(self) -> float | None:
        """Measure the time until the next token is due, or None if it waits for the user."""
        if self.paused:
            return 0.0 if self._steps else None
        rate = self.rate
        return max(0.0, self._last_token + 1 / rate - time.monotonic()) if rate else 0.0

    def run_if_due(self, forward_pass: Callable[[], object], tokens: Sized) -> bool:
        """Run the pass if the next token is due, and tell whether it ran. It counts only if it adds to `tokens`."""
        if not (permit := self.permit()):
            return False
        before = len(tokens)
        forward_pass()
        if len(tokens) > before:
            self.count_token(permit)
        return True

    def permit(self) -> Permit | None:
        with self._lock:
            return Permit(time.monotonic(), self.paused) if self.seconds_to_wait() == 0 else None

    def count_token(self, permit: Permit) -> None:
        """Note that a pass gave a token. One that was under way when the user asked for a step is not that step."""
        with self._lock:
            self._last_token = permit.time
            if permit.is_step and self._steps:
                self._steps -= 1
