"""Serve the OpenAI-compatible API: /v1/models and /v1/chat/completions."""

import secrets
import time
from collections.abc import AsyncIterator
from typing import Any

import msgspec
from fastapi import APIRouter, Request
from fastapi.responses import JSONResponse, Response, StreamingResponse

from steertui.common.errors import unknown
from steertui.model.catalog import ALIASES, short_name
from steertui.runtime.service import Service
from steertui.runtime.visitors.requests import Ended, Rejected, TextAdded, Update, Waiting
from steertui.web import openai_request, queue_bridge
from steertui.web.guard import RefusalError, read_json, require_key


def routes(service: Service, key: str) -> APIRouter:
    router, started = APIRouter(prefix="/v1"), int(time.time())

    def served(wanted: str | None = None) -> dict[str, Any]:
        """Describe the served model, and refuse a request for another. A folder's model is named without its path."""
        name = short_name(queue_bridge.require_model(service).model)
        alias = ALIASES.get((wanted or "").lower())
        if wanted is not None and short_name(alias.repo if alias else wanted).lower() != name.lower():
            raise RefusalError(404, f"The model {wanted!r} isn't served here. {name!r} is.", "model_not_found", "model")
        return {"id": name, "object": "model", "created": started, "owned_by": "steertui"}

    @router.get("/models")
    async def models() -> Response:
        return JSONResponse({"object": "list", "data": [served()]})

    @router.get("/models/{name:path}")
    async def model(name: str) -> Response:
        return JSONResponse(served(name))

    @router.post("/chat/completions")
    async def complete(request: Request) -> Response:
        body = await read_json(request, dict[str, Any])
        if body.get("strengths") is not None:
            require_key(request, key)
        chat = openai_request.parse(body)
        model_id = served(chat.model)["id"]
        envelope = {"id": f"chatcmpl-{secrets.token_hex(12)}", "created": int(time.time()), "model": model_id}
        if unknown_names := (chat.settings or {}).keys() - set(service.names()):
            problem = unknown("direction", min(unknown_names), service.names())
            raise RefusalError(400, str(problem), "invalid_value", "strengths")
        visitor = service.visitor_queue.visitor("API", request.client.host if request.client else "")
        extras = {"history": chat.history, "options": chat.options, "settings": chat.settings, "stops": chat.stops}
        updates = queue_bridge.join(service, request, visitor, chat.message, **extras)
        # The status is sent only once the reply has begun, so that a prompt which is too long gets an error status.
        while isinstance(first := await anext(updates), Waiting):
            pass
        if isinstance(first, Rejected):
            raise _refusal(first)
        if chat.stream:
            return StreamingResponse(_events(envelope, updates, chat.with_usage), media_type="text/event-stream")
        *pieces, last = [update async for update in updates]
        if not isinstance(last, Ended):
            raise _refusal(last)
        content = "".join(piece.text for piece in pieces if isinstance(piece, TextAdded))
        message = {"role": "assistant", "content": content, "refusal": None}
        choice = {"index": 0, "message": message, "logprobs": None, "finish_reason": last.reason}
        return JSONResponse(envelope | {"object": "chat.completion", "choices": [choice], "usage": _usage(last)})

    return router


def _refusal(update: Update) -> RefusalError:
    assert isinstance(update, Rejected)
    if update.too_long:
        return RefusalError(400, update.problem, "context_length_exceeded", "messages")
    return RefusalError(500, update.problem)


def _usage(ended: Ended) -> dict[str, int]:
    prompt, reply = ended.prompt_tokens, ended.reply_tokens
    return {"prompt_tokens": prompt, "completion_tokens": reply, "total_tokens": prompt + reply}


async def _events(envelope: dict[str, Any], updates: AsyncIterator[Update], with_usage: bool) -> AsyncIterator[bytes]:
    envelope = envelope | {"object": "chat.completion.chunk"} | ({"usage": None} if with_usage else {})

    def event(data: object) -> bytes:
        return b"data: " + msgspec.json.encode(data) + b"\n\n"

    def chunk(delta: dict[str, str], reason: str | None = None) -> bytes:
        return event(envelope | {"choices": [{"index": 0, "delta": delta, "logprobs": None, "finish_reason": reason}]})

    yield chunk({"role": "assistant", "content": ""})
    async for update in updates:
        if isinstance(update, TextAdded):
            yield chunk({"content": update.text})
        elif isinstance(update, Ended):
            usage_event = event(envelope | {"choices": [], "usage": _usage(update)}) if with_usage else b""
            yield chunk({}, update.reason) + usage_event
        else:
            yield event(_refusal(update).body)
    yield b"data: [DONE]\n\n"
