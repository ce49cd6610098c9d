"""The visitor's chat. It is sent its own reply's text and its place in the queue, and nothing else."""

import secrets
from collections.abc import AsyncIterator

import msgspec
from fastapi import APIRouter, Request
from fastapi.responses import StreamingResponse

from steertui.runtime.service import Service
from steertui.runtime.visitors.requests import Ended, Rejected, TextAdded, Visitor, Waiting
from steertui.web import queueing
from steertui.web.guard import RefusalError, read_json

MAX_CHARACTERS = 2000
MAX_TURNS = 50
_REMEMBERED = 2000


class _Message(msgspec.Struct, forbid_unknown_fields=True):
    message: str
    chat: str | None = None
    """The secret that the first answer gave. Whoever has it can write in that chat, but not read it."""


def routes(service: Service) -> APIRouter:
    router, visitors = APIRouter(), dict[str, Visitor]()

    @router.post("/chat")
    async def chat(request: Request) -> StreamingResponse:
        sent = await read_json(request, _Message)
        if not sent.message.strip():
            raise RefusalError(400, "The message is empty.")
        if len(sent.message) > MAX_CHARACTERS:
            raise RefusalError(413, f"A message has {MAX_CHARACTERS:,} characters at most.")
        if sent.chat and sent.chat not in visitors:
            raise RefusalError(404, "This chat has ended. Start a new one.")
        secret = sent.chat or secrets.token_urlsafe(18)
        visitor = visitors.get(secret) or service.visitor_queue.visitor("visitor", secret)
        if visitor.turns >= MAX_TURNS:
            raise RefusalError(413, f"A chat has {MAX_TURNS} turns at most. Start a new one.")
        updates = queueing.join(service, request, visitor, sent.message.strip())
        visitors[secret] = visitors.pop(secret, visitor)
        if len(visitors) > _REMEMBERED:
            del visitors[next(iter(visitors))]

        async def lines() -> AsyncIterator[bytes]:
            yield msgspec.json.encode({"chat": secret}) + b"\n"
            async for update in updates:
                said: dict[str, object]
                match update:
                    case Waiting(place):
                        said = {"place": place}
                    case TextAdded(text):
                        said = {"text": text}
                    case Ended(reason):
                        said = {"end": reason}
                    case Rejected(problem):
                        said = {"problem": problem}
                yield msgspec.json.encode(said) + b"\n"

        return StreamingResponse(lines(), media_type="application/x-ndjson")

    return router
