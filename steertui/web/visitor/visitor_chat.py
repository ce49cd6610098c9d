"""Serve the visitor's chat. A visitor is sent their own chat and their place in the queue, and nothing else."""

import secrets
from collections.abc import Iterator, Sequence
from typing import Annotated, TypeAlias

import msgspec
from fastapi import APIRouter, Request
from fastapi.responses import Response, StreamingResponse

from steertui.runtime.service import Service
from steertui.sessions.markdown_html import GrowingMarkdown
from steertui.web import live_stream
from steertui.web.guard import RefusalError, read_json
from steertui.web.live_stream import Changes, Frame
from steertui.web.presenter.room import Room
from steertui.web.visitor.chats import Chats, Turn

MAX_CHARACTERS = 2000

_Secret: TypeAlias = Annotated[str, msgspec.Meta(min_length=24, max_length=64)]


def _new_secret() -> str:
    return secrets.token_urlsafe(18)


class _Message(msgspec.Struct, forbid_unknown_fields=True):
    message: str
    chat: _Secret | None = None
    """Whoever has this secret can read the chat and write in it. The page makes it up before it sends anything, so
    that a reload can't come between the two."""
    id: _Secret = msgspec.field(default_factory=_new_secret)
    """A message that comes again with the same id is answered only once."""


class _ChatName(msgspec.Struct, forbid_unknown_fields=True):
    chat: _Secret


def routes(service: Service, room: Room) -> APIRouter:
    router, chats = APIRouter(prefix="/chat"), Chats(service, room)

    @router.post("")
    async def send(request: Request) -> StreamingResponse:
        body = await read_json(request, _Message)
        if not body.message.strip():
            raise RefusalError(400, "The message is empty.")
        if len(body.message) > MAX_CHARACTERS:
            raise RefusalError(413, f"A message has {MAX_CHARACTERS:,} characters at most.")
        secret = body.chat or _new_secret()
        chat = chats.send(secret, body.id, body.message.strip())
        turns = [turn for turn in chat.turns if not turn.dropped or turn.id == body.id]
        return live_stream.respond(_frames(secret, turns))

    @router.post("/read")
    async def read(request: Request) -> StreamingResponse:
        secret = (await read_json(request, _ChatName)).chat
        turns = chat.turns if (chat := chats.find(secret)) else []
        return live_stream.respond(_frames(secret, [turn for turn in turns if not turn.dropped]))

    @router.post("/stop")
    async def stop(request: Request) -> Response:
        if chat := chats.find((await read_json(request, _ChatName)).chat):
            chat.stop()
        return Response(status_code=204)

    return router


def _frames(secret: str, turns: Sequence[Turn]) -> Iterator[Frame]:
    """Send the chat up to its last message, and then that turn's progress until it is over."""
    earlier = [(turn.message, turn.html) for turn in turns[:-1]]
    yield {"chat": secret, "earlier": earlier, "message": turns[-1].message if turns else None}
    if not turns:
        return
    turn, changes, markdown, sent = turns[-1], Changes(), GrowingMarkdown(), None
    while True:
        outcome, text = turn.outcome, turn.text  # In this order, so that a text with an outcome is whole.
        if turn.logged and text != sent:
            yield {"text": text.removeprefix(sent or ""), "blocks": markdown.update(text)}
            sent = text
        elif outcome:
            yield dict(outcome)
            return
        else:
            yield {} if turn.logged else changes.among({"place": turn.place})
