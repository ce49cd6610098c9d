"""Serve the visitor's chat. A visitor is sent their own reply's text and their place in the queue, and nothing else."""

import secrets
from collections.abc import AsyncIterator

import msgspec
from fastapi import APIRouter, Request
from fastapi.responses import StreamingResponse

from steertui.runtime.service import Service
from steertui.runtime.visitors.requests import Ended, Rejected, TextAdded, Visitor, Waiting
from steertui.web import queue_bridge
from steertui.web.guard import RefusalError, read_json

MAX_CHARACTERS = 2000
MAX_TURNS = 50
_MOST_CHATS_REMEMBERED = 2000


class _Message(msgspec.Struct, forbid_unknown_fields=True):
    message: str
    chat: str | None = None
    """The secret that the first answer gave. Whoever has it can write in that chat, but not read it."""


def _json_line(value: object) -> bytes:
    return msgspec.json.encode(value) + b"\n"


def routes(service: Service) -> APIRouter:
    router, visitors = APIRouter(), dict[str, Visitor]()

    @router.post("/chat")
    async def chat(request: Request) -> StreamingResponse:
        body = await read_json(request, _Message)
        if not body.message.strip():
            raise RefusalError(400, "The message is empty.")
        if len(body.message) > MAX_CHARACTERS:
            raise RefusalError(413, f"A message has {MAX_CHARACTERS:,} characters at most.")
        if body.chat and body.chat not in visitors:
            raise RefusalError(404, "This chat has ended. Start a new one.")
        secret = body.chat or secrets.token_urlsafe(18)
        visitor = visitors.get(secret) or service.visitor_queue.visitor("visitor", secret)
        if visitor.turns >= MAX_TURNS:
            raise RefusalError(413, f"A chat has {MAX_TURNS} turns at most. Start a new one.")
        updates = queue_bridge.join(service, request, visitor, body.message.strip())
        visitors[secret] = visitors.pop(secret, visitor)  # Move it to the end, so that the idlest chat is dropped.
        if len(visitors) > _MOST_CHATS_REMEMBERED:
            del visitors[next(iter(visitors))]

        async def lines() -> AsyncIterator[bytes]:
            yield _json_line({"chat": secret})
            async for update in updates:
                match update:
                    case Waiting(place):
                        yield _json_line({"place": place})
                    case TextAdded(text):
                        yield _json_line({"text": text})
                    case Ended(reason):
                        yield _json_line({"end": reason})
                    case Rejected(problem):
                        yield _json_line({"problem": problem})

        return StreamingResponse(lines(), media_type="application/x-ndjson")

    return router
