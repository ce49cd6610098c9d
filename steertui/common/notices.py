"""Tell the user what they must know though nothing has failed, such as how a table was read.

Notices go to stderr, unless a front end that owns the screen is listening.
"""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from steertui.common.text import printable

_listeners: list[Callable[[str], object]] = []


def show(notice: str) -> None:
    if _listeners:
        _listeners[-1](notice)
    else:
        clear_progress_bar = "\r\x1b[K" if sys.stderr.isatty() else ""
        print(clear_progress_bar + printable(notice), file=sys.stderr, flush=True)


@contextmanager
def sent_to(listener: Callable[[str], object]) -> Iterator[None]:
    """Send every notice to `listener`, which any thread may call."""
    _listeners.append(listener)
    try:
        yield
    finally:
        _listeners.remove(listener)
