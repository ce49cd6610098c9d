"""Put a web request in the request queue, and pass its updates to the server's event loop."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import suppress
from typing import Any

from fastapi import Request

from steertui.model.setup import Setup
from steertui.runtime.service import Service
from steertui.runtime.visitors.queue import BusyError
from steertui.runtime.visitors.requests import Ended, Rejected, Update, Visitor, VisitorRequest
from steertui.web.guard import RefusalError

_WATCHERS: set["asyncio.Task[None]"] = set()
"""The tasks that watch for a disconnect. They are kept here, since the event loop holds its tasks only weakly."""


def require_model(service: Service) -> Setup:
    if not (setup := service.setup):
        raise RefusalError(503, "The model is still loading. Try again in a moment.")
    return setup


def enqueue(service: Service, visitor_request: VisitorRequest) -> None:
    require_model(service)
    try:
        service.visitor_queue.join(visitor_request)
    except BusyError as error:
        raise RefusalError(429, str(error), "rate_limit_exceeded") from None


def join(service: Service, request: Request, visitor: Visitor, message: str, **extras: Any) -> AsyncIterator[Update]:
    """Join the queue, and give updates up to an `Ended` or a `Rejected`. A client that disconnects leaves at once."""
    loop, queue = asyncio.get_running_loop(), asyncio.Queue[Update]()

    def notify(update: Update) -> None:
        with suppress(RuntimeError):  # The server has stopped.
            loop.call_soon_threadsafe(queue.put_nowait, update)

    async def watch() -> None:
        # The server reports the end of a response as a disconnect too.
        while (await request.receive())["type"] != "http.disconnect":
            pass
        service.visitor_queue.leave(visitor_request)
        queue.put_nowait(Rejected("Stopped."))

    async def updates() -> AsyncIterator[Update]:
        while not isinstance(update := await queue.get(), Ended | Rejected):
            yield update
        yield update

    visitor_request = VisitorRequest(visitor, message, notify, **extras)
    enqueue(service, visitor_request)
    watcher = asyncio.create_task(watch())
    _WATCHERS.add(watcher)
    watcher.add_done_callback(_WATCHERS.discard)
    return updates()
