"""Read a request for an OpenAI chat completion. What can't be honoured is refused by name."""

import secrets
from dataclasses import dataclass
from typing import Annotated, Any

import msgspec
from msgspec import Meta

from steertui.common.errors import UserError
from steertui.inputs.chat_roles import ROLES
from steertui.steering.state import Setting, parse_settings
from steertui.web.guard import RefusalError

MAX_MESSAGES = 200
MAX_TOKENS = 4096

_Stop = Annotated[str, Meta(max_length=200)]
_Count = Annotated[int, Meta(ge=1)]
_SUPPORTED: dict[str, Any] = {
    "model": str,
    "messages": Annotated[list[dict[str, Any]], Meta(min_length=1)],
    "stream": bool,
    "stream_options": dict[str, bool | None],
    "max_tokens": _Count,
    "max_completion_tokens": _Count,
    "temperature": Annotated[float, Meta(ge=0, le=2)],
    "top_k": Annotated[int, Meta(ge=-1, le=1_000_000_000)],
    "top_p": Annotated[float, Meta(ge=0, le=1)],
    "min_p": Annotated[float, Meta(ge=0, le=1)],
    "seed": int,
    "stop": _Stop | Annotated[list[_Stop], Meta(max_length=4)],
    "user": str,
    "repetition_penalty": Annotated[float, Meta(ge=0.1, le=10)],
    "strengths": dict[str, float | str],
}
_PASSED_ON = ("temperature", "top_k", "top_p", "min_p", "repetition_penalty")
# Front ends send these whether or not they are in use. At these values they ask for nothing.
_NEUTRAL: dict[str, tuple[object, ...]] = {
    "n": (1,),
    "frequency_penalty": (0,),
    "presence_penalty": (0,),
    "logprobs": (False,),
    "logit_bias": ({},),
    "tools": ([],),
    "tool_choice": ("none", "auto"),
    "response_format": ({"type": "text"},),
    "modalities": (["text"],),
}


@dataclass(frozen=True)
class ChatRequest:
    model: str
    message: str
    history: tuple[tuple[str, str], ...]
    options: dict[str, Any]
    settings: dict[str, Setting] | None
    stops: list[str]
    stream: bool
    with_usage: bool


def parse(body: dict[str, Any]) -> ChatRequest:
    given = {}
    for name, value in body.items():
        if value is None or value in _NEUTRAL.get(name, ()):
            continue
        if name not in _SUPPORTED:
            raise _unsupported(name)
        try:
            given[name] = msgspec.convert(value, _SUPPORTED[name])
        except msgspec.ValidationError as error:
            raise RefusalError(400, f"Invalid `{name}`: {error}.", "invalid_value", name) from None
    for name in ("model", "messages"):
        if name not in given:
            raise RefusalError(400, f"Missing required parameter: `{name}`.", "missing_required_parameter", name)
    stream_options = given.get("stream_options", {})
    if unsupported := [name for name, value in stream_options.items() if value and name != "include_usage"]:
        raise _unsupported(f"stream_options.{unsupported[0]}")

    system, texts = _messages(given["messages"])
    options: dict[str, Any] = {name: given[name] for name in _PASSED_ON if name in given}
    if options.get("top_k") == -1:  # This is how vLLM's clients turn it off.
        options["top_k"] = 0
    if system:
        options["system"] = system
    if max_tokens := given.get("max_completion_tokens") or given.get("max_tokens"):
        options["max_tokens"] = min(max_tokens, MAX_TOKENS)
    if "seed" in given or options.get("temperature"):  # Without a seed, samples must differ. The log has the one drawn.
        options["seed"] = given.get("seed", secrets.randbits(32)) % 2**32
    try:
        strengths = given.get("strengths")
        settings = strengths and parse_settings(strengths)
    except UserError as error:
        raise RefusalError(400, str(error), "invalid_value", "strengths") from None
    stop = given.get("stop", [])
    stops = [text for text in ([stop] if isinstance(stop, str) else stop) if text]
    history = tuple(zip(texts[:-1:2], texts[1::2], strict=True))
    stream, with_usage = given.get("stream", False), bool(stream_options.get("include_usage"))
    return ChatRequest(given["model"], texts[-1], history, options, settings, stops, stream, with_usage)


def _unsupported(name: str) -> RefusalError:
    return RefusalError(400, f"`{name}` is not supported.", "unsupported_parameter", name)


def _messages(messages: list[dict[str, Any]]) -> tuple[str, list[str]]:
    """Give the system prompt, and the user's and the assistant's texts by turns. Neighbours of one role are joined."""
    if len(messages) > MAX_MESSAGES:
        raise RefusalError(413, f"A request has {MAX_MESSAGES} messages at most.", "request_too_large", "messages")
    system: list[str] = []
    turns: list[list[str]] = [[]]  # The user has the first turn, so an odd count ends with the user's.
    for number, message in enumerate(messages):
        place = f"messages[{number}]"
        if not (role := ROLES.get(str(message.get("role")))):
            raise RefusalError(400, f"`{place}.role` is one of {', '.join(ROLES)}.", "invalid_value", f"{place}.role")
        if unsupported := [name for name, value in message.items() if value and name not in ("role", "content")]:
            raise _unsupported(f"{place}.{unsupported[0]}")
        text = _text(message.get("content"), f"{place}.content")
        if role == "system":
            system.append(text)
        elif role == ("user" if len(turns) % 2 else "assistant"):
            turns[-1].append(text)
        else:
            turns.append([text])
    texts = ["\n\n".join(turn) for turn in turns]
    if not len(texts) % 2 or not texts[-1].strip():
        raise RefusalError(400, "The last message must be the user's, and not empty.", "invalid_value", "messages")
    return "\n\n".join(system), texts


def _text(content: object, place: str) -> str:
    if isinstance(content, str):
        return content
    if not isinstance(content, list):
        raise RefusalError(400, f"`{place}` is a text, or a list of text parts.", "invalid_value", place)
    for number, part in enumerate(content):
        if not (isinstance(part, dict) and part.get("type") == "text" and isinstance(part.get("text"), str)):
            kind = part.get("type") if isinstance(part, dict) else None
            part_place = f"{place}[{number}]"
            raise RefusalError(400, f"`{part_place}` is {kind!r}. Only text is supported.", "invalid_value", part_place)
    return "\n".join(part["text"] for part in content)
