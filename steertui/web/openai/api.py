"""Serve the OpenAI-compatible API: /v1/models, /v1/chat/completions and /v1/completions."""

import secrets
import time
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from typing import Any

import msgspec
from fastapi import APIRouter, Request
from fastapi.responses import JSONResponse, Response, StreamingResponse

from steertui.common.errors import UserError, unknown
from steertui.model.sources.catalog import ALIASES, short_name
from steertui.runtime.service import Service
from steertui.runtime.visitors.requests import Ended, PromptEnded, Rejected, TextAdded, Update, Visitor, Waiting
from steertui.steering.state import Setting, recommended_setting
from steertui.web import queue_bridge
from steertui.web.guard import RefusalError, read_json, refusing, require_key
from steertui.web.openai.choices import ChatChoices, Choices, CompletionChoices, Json
from steertui.web.openai.request import ApiRequest, parse_chat, parse_completion

_CONTROL = ":control"
"""After a model's name, this asks for the random control's reply. Many clients can set nothing but the name."""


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
    async def chat(request: Request) -> Response:
        return await answer(request, parse_chat, ChatChoices)

    @router.post("/completions")
    async def complete(request: Request) -> Response:
        return await answer(request, parse_completion, CompletionChoices)

    async def answer(request: Request, parse: Callable[[Json], ApiRequest], choices_for: type[Choices]) -> Response:
        body = await read_json(request, dict[str, Any])
        if body.get("strengths") is not None:
            require_key(request, key)
        parsed = parse(body)
        choices, wants_control = choices_for(parsed), parsed.model.endswith(_CONTROL)
        if wants_control:
            require_key(request, key)
        model_id = served(parsed.model.removesuffix(_CONTROL))["id"] + (_CONTROL if wants_control else "")
        fields = parsed.fields | {"settings": (wanted := parsed.fields["settings"]) and _resolved(service, wanted)}
        visitor = Visitor("API", request.client.host if request.client else "")
        lane = "control" if wants_control else "steered"
        updates = queue_bridge.join(service, request, visitor, parsed.message, lane=lane, **fields)
        # The status is sent only once the reply has begun, so that a prompt which is too long gets an error status.
        while isinstance(first := await anext(updates), Waiting):
            pass
        if isinstance(first, Rejected):
            raise _refusal(first, choices)
        envelope = {
            "id": f"{choices.id_prefix}-{secrets.token_hex(12)}",
            "created": int(time.time()),
            "model": model_id,
        }
        if parsed.stream:
            events = _events(envelope, updates, choices, parsed.with_usage)
            return StreamingResponse(events, media_type="text/event-stream")
        return JSONResponse(envelope | await _whole(updates, choices))

    return router


def _resolved(service: Service, wanted: Mapping[str, Setting | None]) -> dict[str, Setting]:
    """Check the faders that a request's own strengths name, and put a recommended setting in the place of None."""
    directions, meters = service.steering.state.directions, {setting.meter for setting in wanted.values() if setting}
    with refusing("strengths"):
        if unknown_names := {*wanted, *filter(None, meters)} - set(service.names()):
            raise unknown("direction", min(unknown_names), service.names())
        if unbuilt := [name for name, setting in wanted.items() if not setting and name not in directions]:
            raise UserError(f"{unbuilt[0]} gets its recommended setting when it has been built and calibrated.")
        return {name: setting or recommended_setting(directions[name]) for name, setting in wanted.items()}


def _refusal(rejected: Rejected, choices: Choices) -> RefusalError:
    if rejected.parameter is None:
        return RefusalError(500, rejected.problem)
    code = "context_length_exceeded" if rejected.too_long else "invalid_value"
    return RefusalError(400, rejected.problem, code, rejected.parameter or choices.prompt_parameter)


def _usage(endings: Sequence[Ended]) -> dict[str, int]:
    prompt, reply = sum(ended.prompt_tokens for ended in endings), sum(ended.reply_tokens for ended in endings)
    return {"prompt_tokens": prompt, "completion_tokens": reply, "total_tokens": prompt + reply}


async def _whole(updates: AsyncIterator[Update], choices: Choices) -> Json:
    endings: list[Ended] = []
    pieces: list[TextAdded] = []
    answered = []
    async for update in updates:
        match update:
            case TextAdded():
                pieces.append(update)
            case PromptEnded(ended) | (Ended() as ended):
                logprobs = tuple(token for piece in pieces for token in piece.logprobs)
                fields = choices.whole(TextAdded("".join(piece.text for piece in pieces), logprobs), ended)
                answered.append({"index": len(endings), **fields, "finish_reason": ended.reason})
                endings.append(ended)
                pieces.clear()
            case Rejected():
                raise _refusal(update, choices)
    return {"object": choices.whole_object, "choices": answered, "usage": _usage(endings)}


async def _events(
    envelope: Json, updates: AsyncIterator[Update], choices: Choices, with_usage: bool
) -> AsyncIterator[bytes]:
    envelope = envelope | {"object": choices.chunk_object} | ({"usage": None} if with_usage else {})
    endings: list[Ended] = []

    def event(data: object) -> bytes:
        return b"data: " + msgspec.json.encode(data) + b"\n\n"

    def chunk(fields: Json, reason: str | None = None) -> bytes:
        return event(envelope | {"choices": [{"index": len(endings), **fields, "finish_reason": reason}]})

    yield b"".join(map(chunk, choices.opening_chunks()))
    async for update in updates:
        match update:
            case TextAdded(text, logprobs) if text or logprobs:
                yield chunk(choices.text_chunk(update))
            case PromptEnded(ended) | (Ended() as ended):
                *others, last = choices.closing_chunks(ended)
                yield b"".join(map(chunk, others)) + chunk(last, ended.reason)
                endings.append(ended)
                if with_usage and isinstance(update, Ended):
                    yield event(envelope | {"choices": [], "usage": _usage(endings)})
            case Rejected():
                yield event(_refusal(update, choices).body)
    yield b"data: [DONE]\n\n"
