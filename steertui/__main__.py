"""Start and end the process. Whatever is under way, it ends at once and leaves no half-written file."""

import io
import os
import signal
import socket
import sys
import threading
import time
from contextlib import suppress
from typing import NoReturn

from steertui.common import files, signals

_GRACE = 1.3
"""Seconds that a command gets to stop by itself."""


def main() -> NoReturn:
    try:
        if isinstance(sys.stdout, io.TextIOWrapper):
            sys.stdout.reconfigure(errors="backslashreplace")  # A reply may hold characters that the locale lacks.
        _watch_for_signals()
        from steertui.cli.main import run

        status = run(sys.argv[1:])
    except KeyboardInterrupt:
        status = signals.STATUS
    for stream in (sys.stdout, sys.stderr):
        with suppress(OSError, KeyboardInterrupt):
            stream.flush()
    _exit(status)


def _watch_for_signals() -> None:
    """Start a thread that the signal itself wakes, and that ends the process. Python's own handlers run only between
    calls, and one forward pass of a large model takes seconds."""
    for number in signals.SIGNALS:  # A script's background job starts with SIGINT ignored, so that is always set.
        if number == signal.SIGINT or signal.getsignal(number) != signal.SIG_IGN:  # But `nohup` is obeyed.
            signal.signal(number, signal.default_int_handler)
    sender, receiver = socket.socketpair()
    sender.setblocking(False)
    signal.set_wakeup_fd(sender.detach(), warn_on_full_buffer=False)

    if sys.platform != "win32":  # A scorer may fork workers. Their signals are not ours.
        os.register_at_fork(after_in_child=_restore_default_signals)

    def watch() -> None:
        while receiver.recv(1)[0] not in signals.SIGNALS:
            pass
        time.sleep(_GRACE)
        _exit(signals.STATUS)

    threading.Thread(target=watch, name="steertui-stop", daemon=True).start()


def _restore_default_signals() -> None:
    signal.set_wakeup_fd(-1)
    for number in (signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, signal.SIG_DFL)


def _exit(status: int) -> NoReturn:
    """Don't wait for the worker's import, download or forward pass: it can't be interrupted, and needn't finish."""
    try:
        for step in tuple(signals.exit_hooks):
            step()
        files.stop_replacing(timeout=0.5)
        if hub := sys.modules.get("steertui.model.sources.hub"):
            hub.discard_downloads()
    finally:
        os._exit(status)


if __name__ == "__main__":
    main()
