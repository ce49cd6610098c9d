"""The signals that ask the process to stop, for code that an exception must not cut in two."""

import signal
from collections.abc import Callable, Iterator
from contextlib import contextmanager

SIGNALS = tuple(getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGHUP") if hasattr(signal, name))
STATUS = 130

last_steps: list[Callable[[], None]] = []
"""What must be done even if the process has to end without waiting. Any thread may call them."""


@contextmanager
def noted(then: Callable[[], object] = lambda: None) -> Iterator[Callable[[], bool]]:
    """Inside, a signal raises nothing, and calls `then`. Gives a function that says whether one has come."""
    caught: list[int] = []

    def note(number: int, _: object) -> None:
        caught.append(number)
        then()

    before = {it: signal.signal(it, note) for it in SIGNALS if signal.getsignal(it) != signal.SIG_IGN}
    try:
        yield lambda: bool(caught)
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
