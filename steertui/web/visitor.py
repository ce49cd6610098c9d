"""The visitor's chat. It is sent its own reply's text and its place in the queue, and nothing else."""

import secrets
from collections.abc import AsyncIterator

import msgspec
from fastapi import APIRouter, Request
from fastapi.responses import StreamingResponse

from steertui.studio.studio import Studio
from steertui.studio.visits import Ended, Guest, TurnedAway, Waiting, Wrote
from steertui.web import line
from steertui.web.guard import RefusalError, read_json

MAX_CHARACTERS = 2000
MAX_TURNS = 50
_REMEMBERED = 2000


class _Message(msgspec.Struct, forbid_unknown_fields=True):
    message: str
    chat: str | None = None
    """The secret that the first answer gave. Whoever has it can write in that chat, but not read it."""


def routes(studio: Studio) -> APIRouter:
    router, guests = APIRouter(), dict[str, Guest]()

    @router.post("/chat")
    async def chat(request: Request) -> StreamingResponse:
        sent = await read_json(request, _Message)
        if not sent.message.strip():
            raise RefusalError(400, "The message is empty.")
        if len(sent.message) > MAX_CHARACTERS:
            raise RefusalError(413, f"A message has {MAX_CHARACTERS:,} characters at most.")
        if sent.chat and sent.chat not in guests:
            raise RefusalError(404, "This chat has ended. Start a new one.")
        secret = sent.chat or secrets.token_urlsafe(18)
        guest = guests.get(secret) or studio.lobby.guest("visitor", secret)
        if guest.turns >= MAX_TURNS:
            raise RefusalError(413, f"A chat has {MAX_TURNS} turns at most. Start a new one.")
        updates = line.join(studio, request, guest, sent.message.strip())
        guests[secret] = guests.pop(secret, guest)
        if len(guests) > _REMEMBERED:
            del guests[next(iter(guests))]

        async def lines() -> AsyncIterator[bytes]:
            yield msgspec.json.encode({"chat": secret}) + b"\n"
            async for update in updates:
                said: dict[str, object]
                match update:
                    case Waiting(place):
                        said = {"place": place}
                    case Wrote(text):
                        said = {"text": text}
                    case Ended(reason):
                        said = {"end": reason}
                    case TurnedAway(problem):
                        said = {"problem": problem}
                yield msgspec.json.encode(said) + b"\n"

        return StreamingResponse(lines(), media_type="application/x-ndjson")

    return router
