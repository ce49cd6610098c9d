"""Tell whether any process follows a control file. Each one that does holds a lock on a file of its own beside it."""

import glob
import secrets
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path


@contextmanager
def listening(control: Path) -> Iterator[None]:
    from filelock import FileLock

    mark = control.with_name(f".{control.name}.listener-{secrets.token_hex(4)}")
    with ExitStack() as stack:
        with suppress(OSError):  # A file in a read-only folder can be followed all the same.
            stack.enter_context(FileLock(mark, thread_local=False))
            stack.callback(_remove, mark)
        yield


def anyone_listens(control: Path) -> bool:
    """The system frees the lock of a process that died, so a mark that can be locked is stale, and is removed."""
    from filelock import FileLock, Timeout

    control, found = control.resolve(), False
    for mark in control.parent.glob(f".{glob.escape(control.name)}.listener-*"):
        try:
            with FileLock(mark, blocking=False):
                _remove(mark)
        except (Timeout, PermissionError):  # Another user's mark can't be opened.
            found = True
    return found


def _remove(mark: Path) -> None:
    with suppress(OSError):
        mark.unlink()
