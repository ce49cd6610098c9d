"""Handle the signals that ask the process to stop, for code that an exception must not cut in two."""

import signal
from collections.abc import Callable, Iterator
from contextlib import contextmanager

SIGNALS = tuple(getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGHUP") if hasattr(signal, name))
STATUS = 130

exit_hooks: list[Callable[[], None]] = []
"""The steps that must run even if the process has to end without waiting. Any thread may call them."""


@contextmanager
def deferred(on_signal: Callable[[], object] = lambda: None) -> Iterator[Callable[[], bool]]:
    """Make a signal call `on_signal` and raise nothing. Give a function that says whether a signal has come."""
    caught: list[int] = []

    def catch(number: int, _: object) -> None:
        caught.append(number)
        on_signal()

    before = {number: signal.signal(number, catch) for number in SIGNALS if signal.getsignal(number) != signal.SIG_IGN}
    try:
        yield lambda: bool(caught)
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
