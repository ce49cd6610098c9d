"""A request's place in the lobby, from the server's side."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import suppress
from typing import Any

from fastapi import Request

from steertui.model.setup import Setup
from steertui.studio.lobby import BusyError
from steertui.studio.studio import Studio
from steertui.studio.visits import Ended, Guest, TurnedAway, Update, Visit
from steertui.web.guard import RefusalError

_WATCHERS: set["asyncio.Task[None]"] = set()
"""The event loop holds its tasks only weakly."""


def require_model(studio: Studio) -> Setup:
    if not (setup := studio.setup):
        raise RefusalError(503, "The model is still loading. Try again in a moment.")
    return setup


def join(studio: Studio, request: Request, guest: Guest, message: str, **more: Any) -> AsyncIterator[Update]:
    """The updates, up to an `Ended` or a `TurnedAway`. A client that disconnects leaves the lobby at once."""
    require_model(studio)
    loop, queue = asyncio.get_running_loop(), asyncio.Queue[Update]()

    def tell(update: Update) -> None:
        with suppress(RuntimeError):  # The server has stopped.
            loop.call_soon_threadsafe(queue.put_nowait, update)

    async def watch() -> None:
        # The server reports the end of a response as a disconnect too.
        while (await request.receive())["type"] != "http.disconnect":
            pass
        studio.lobby.leave(visit)
        queue.put_nowait(TurnedAway("Stopped."))

    async def updates() -> AsyncIterator[Update]:
        while not isinstance(update := await queue.get(), Ended | TurnedAway):
            yield update
        yield update

    try:
        studio.lobby.join(visit := Visit(guest, message, tell, **more))
    except BusyError as error:
        raise RefusalError(429, str(error), "rate_limit_exceeded") from None
    _WATCHERS.add(watcher := asyncio.create_task(watch()))
    watcher.add_done_callback(_WATCHERS.discard)
    return updates()
