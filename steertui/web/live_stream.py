"""Keep a page up to date with a stream of JSON lines, each of which holds what has changed."""

import asyncio
import time
from collections.abc import AsyncIterator, Iterator
from typing import TypeAlias

import msgspec
from fastapi.responses import StreamingResponse

Frame: TypeAlias = dict[str, object]

_FRAME_SECONDS = 0.05
_BYTES_PER_SECOND = 250_000
"""A long list is one block, which is sent whole as it grows. Large frames come less often, so that none pile up."""
_HEARTBEAT_SECONDS = 1.0
"""The longest silence. By a longer one, a page can tell that the network has stalled: see `stream.js`."""


def respond(frames: Iterator[Frame]) -> StreamingResponse:
    """Ask for a frame many times a second, until there are no more. An empty one is sent only as a heartbeat."""

    async def lines() -> AsyncIterator[bytes]:
        sent_at = time.monotonic()
        for frame in frames:
            line = msgspec.json.encode(frame) + b"\n"
            if frame or time.monotonic() - sent_at > _HEARTBEAT_SECONDS:
                yield line
                sent_at = time.monotonic()
            await asyncio.sleep(min(_HEARTBEAT_SECONDS, max(_FRAME_SECONDS, len(line) / _BYTES_PER_SECOND)))

    return StreamingResponse(lines(), media_type="application/x-ndjson")


class Changes:
    """Remembers the fields that one page has been sent."""

    def __init__(self) -> None:
        self._sent: Frame = {}

    def among(self, fields: Frame) -> Frame:
        changed = {name: value for name, value in fields.items() if name not in self._sent or self._sent[name] != value}
        self._sent |= changed
        return changed
