"""Run an app in the terminal, and give the terminal back however the app ends."""

import asyncio
import os
import select
import sys
from contextlib import suppress
from functools import partial
from typing import Any

from textual.app import App

from steertui.common import signals

# These escape codes turn off what Textual's driver turns on.
_RESET_CODES = (
    b"\x18\x1b[0m\x1b[?2026l"  # A frame that was cut off
    b"\x1b[?1000l\x1b[?1003l\x1b[?1015l\x1b[?1006l\x1b[?1016l"  # The mouse
    b"\x1b[?1004l\x1b[?2004l\x1b[?2048l\x1b[<u"  # Reports of focus, pastes, size and keys
    b"\x1b[?7h\x1b[?1049l\x1b[?25h"  # No wrapping, its own screen, no cursor
)


def run(app: App[None]) -> int:
    """Run the app, and give its exit status."""
    if sys.platform == "win32":
        return asyncio.run(_run(app))
    import termios

    restore = partial(_restore_terminal, termios.tcgetattr(0))
    signals.exit_hooks.append(restore)
    try:
        return asyncio.run(_run(app))
    finally:
        signals.exit_hooks.remove(restore)


async def _run(app: App[None]) -> int:
    # KeyboardInterrupt inside the loop would skip the shutdown in which Textual waits for its last output.
    with signals.deferred(partial(asyncio.get_running_loop().call_soon_threadsafe, app.exit)) as stopped:
        await app.run_async()
    return signals.STATUS if stopped() else app.return_code or 0


def _restore_terminal(modes: list[Any]) -> None:
    """Undo Textual's changes to the terminal, on behalf of an app that is too busy to close."""
    import termios

    with suppress(OSError, termios.error):  # The window may be gone.
        screen = os.dup(2)
        os.dup2(os.open(os.devnull, os.O_WRONLY), 2)  # Textual's thread may still be drawing.
        termios.tcsetattr(0, termios.TCSANOW, modes)
        if select.select([], [screen], [], 0.1)[1]:
            os.write(screen, _RESET_CODES)
