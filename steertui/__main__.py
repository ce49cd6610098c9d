"""Start and end the process. Whatever is under way, it ends at once and leaves no half-written file."""

import io
import os
import signal
import sys
from contextlib import suppress
from typing import NoReturn

from steertui import files


def main() -> NoReturn:
    try:
        if isinstance(sys.stdout, io.TextIOWrapper):
            sys.stdout.reconfigure(errors="backslashreplace")  # A reply may hold characters that the locale lacks.
        for number in (signal.SIGINT, signal.SIGTERM):  # A script's background job starts with the first ignored.
            signal.signal(number, signal.default_int_handler)
        from steertui.cli.main import run

        status = run(sys.argv[1:])
    except KeyboardInterrupt:
        status = 130
    _leave(status)


def _leave(status: int) -> NoReturn:
    """The worker may be inside an import, a download or a forward pass. None can be interrupted, or needs to end."""
    try:
        for stream in (sys.stdout, sys.stderr):
            with suppress(OSError):
                stream.flush()
        files.stop_replacing(timeout=0.5)
        if hub := sys.modules.get("steertui.model.hub"):
            hub.discard_downloads()
    finally:
        os._exit(status)


if __name__ == "__main__":
    main()
