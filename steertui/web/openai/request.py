"""Read a request for an OpenAI chat completion or completion. What can't be honoured is refused by name."""

import secrets
from dataclasses import dataclass
from typing import Annotated, Any

from msgspec import Meta

from steertui.common.text import counted
from steertui.engine.options import DEFAULTS, HTTP, offered_in
from steertui.engine.record.events import Alternatives, Count
from steertui.model.chat.messages import ToolChat, as_plain_chat
from steertui.steering.state import parse_wanted
from steertui.web.guard import RefusalError, refusing
from steertui.web.openai.errors import converted, invalid, unsupported
from steertui.web.openai.messages import read_messages, read_tools

MAX_TOKENS = 4096
MAX_PROMPTS = 128
COMPLETION_TOKENS = 16
"""OpenAI's default for a completion's `max_tokens`."""

_Stop = Annotated[str, Meta(max_length=200)]
_Positive = Annotated[int, Meta(ge=1)]
_Tokens = Annotated[tuple[Count, ...], Meta(min_length=1)]
_PASSED_ON = {name: option.kind for name, option in offered_in(HTTP).items()}
_SHARED: dict[str, Any] = _PASSED_ON | {
    "temperature": Annotated[float, Meta(le=2)],  # This is OpenAI's own limit.
    "model": str,
    "stream": bool,
    "stream_options": dict[str, bool | None],
    "seed": int,
    "strengths": dict[str, float | str],
}
_OF_A_CHAT: dict[str, Any] = _SHARED | {
    "messages": Annotated[list[dict[str, Any]], Meta(min_length=1)],
    "max_tokens": _Positive,
    "max_completion_tokens": _Positive,
    "stop": _Stop | Annotated[list[_Stop], Meta(max_length=4)],
    "logprobs": bool,
    "top_logprobs": Alternatives,
    "tools": Annotated[list[dict[str, Any]], Meta(max_length=128)],
    "tool_choice": str | dict[str, Any],
    "parallel_tool_calls": bool,
}
_OF_A_COMPLETION: dict[str, Any] = _SHARED | {
    "prompt": str | Annotated[list[Any], Meta(min_length=1)],
    "max_tokens": Annotated[int, Meta(ge=0)],
    "stop": _Stop | Annotated[list[_Stop], Meta(max_length=16)],  # Evaluation tasks have more than OpenAI's 4.
    "logprobs": Alternatives,
    "echo": bool,
}
# These are for OpenAI's records, billing and caches. At any value they ask nothing of the reply.
_IGNORED = (
    "user",
    "safety_identifier",
    "metadata",
    "store",
    "service_tier",
    "prediction",
    "prompt_cache_key",
    "prompt_cache_options",
    "prompt_cache_retention",
)
# Front ends send these whether or not they are in use. At these values they ask for nothing.
_NEUTRAL: dict[str, object] = {
    "n": 1,
    "best_of": 1,
    "suffix": "",
    "logit_bias": {},
    "response_format": {"type": "text"},
    "modalities": ["text"],
}


@dataclass(frozen=True)
class ApiRequest:
    model: str
    message: str
    fields: dict[str, Any]
    """The other fields of its `VisitorRequest`. Among the settings, None still stands for a recommended one."""
    stream: bool
    with_usage: bool
    most_calls: int | None

    @property
    def with_logprobs(self) -> bool:
        return self.fields["logprobs"] is not None


def parse_chat(body: dict[str, Any]) -> ApiRequest:
    given = _checked(body, _OF_A_CHAT, "messages")
    system, messages, prefill = read_messages(given["messages"])
    tools, must_call = read_tools(given.get("tools", []), given.get("tool_choice", "auto"))
    if must_call and prefill:
        raise invalid("tool_choice", "can't demand a call from a reply that the last message has begun")
    if given.get("top_logprobs") and not given.get("logprobs"):
        raise invalid("top_logprobs", "needs `logprobs: true`")
    history, message = as_plain_chat(messages)
    uses_tools = tools or any(earlier.calls for earlier in messages)
    fields = {
        "history": history,
        "tool_chat": ToolChat(tools, messages) if uses_tools else None,
        "must_call": must_call,
        "logprobs": given.get("top_logprobs", 0) if given.get("logprobs") else None,
    }
    options: dict[str, Any] = {"system": system} if system else {}
    if prefill:
        options |= {"prefill": prefill, "thinking": False}
    return _request(given, message, fields, options)


def parse_completion(body: dict[str, Any]) -> ApiRequest:
    given = _checked(body, _OF_A_COMPLETION, "prompt")
    given.setdefault("max_tokens", COMPLETION_TOKENS)
    prompt = given["prompt"]
    is_one = isinstance(prompt, str) or isinstance(prompt[0], int)
    prompts = (
        [converted(prompt, str | _Tokens, "prompt")] if is_one else converted(prompt, list[str | _Tokens], "prompt")
    )
    if len(prompts) > MAX_PROMPTS:
        raise RefusalError(413, f"A request has {MAX_PROMPTS} prompts at most.", "request_too_large", "prompt")
    fields = {
        "prompts": prompts,
        "echo": given.get("echo", False),
        "generates": given["max_tokens"] != 0,
        "logprobs": given.get("logprobs"),
    }
    return _request(given, prompt if isinstance(prompt, str) else counted(len(prompts), "prompt"), fields, {})


def _checked(body: dict[str, Any], supported: dict[str, Any], required: str) -> dict[str, Any]:
    given = {}
    for name, value in body.items():
        if value is None or name in _IGNORED or value == _NEUTRAL.get(name):
            continue
        if name not in supported:
            raise unsupported(name)
        given[name] = converted(value, supported[name], name)
    for name in ("model", required):
        if name not in given:
            raise RefusalError(400, f"Missing required parameter: `{name}`.", "missing_required_parameter", name)
    return given


def _request(given: dict[str, Any], message: str, fields: dict[str, Any], options: dict[str, Any]) -> ApiRequest:
    """Add what both kinds of request have."""
    stream_options = given.get("stream_options", {})
    if others := [name for name, value in stream_options.items() if value and name != "include_usage"]:
        raise unsupported(f"stream_options.{others[0]}")
    if given.get("top_k") == -1:  # This is how vLLM's clients turn it off.
        given["top_k"] = 0
    for name in (name for name in _PASSED_ON if name in given):
        with refusing(name):
            DEFAULTS.changed(**{name: given[name]})
        options[name] = given[name]
    if max_tokens := given.get("max_completion_tokens") or given.get("max_tokens"):
        options["max_tokens"] = min(max_tokens, MAX_TOKENS)
    if "seed" in given or options.get("temperature"):  # Without a seed, samples must differ. The log has the one drawn.
        options["seed"] = given.get("seed", secrets.randbits(32)) % 2**32
    with refusing("strengths"):
        strengths = given.get("strengths")
        settings = strengths and {name.strip().lower(): parse_wanted(str(typed)) for name, typed in strengths.items()}
    stop = given.get("stop", [])
    stops = [text for text in ([stop] if isinstance(stop, str) else stop) if text]
    return ApiRequest(
        given["model"],
        message,
        fields | {"options": options, "settings": settings, "stops": stops},
        stream=given.get("stream", False),
        with_usage=bool(stream_options.get("include_usage")),
        most_calls=None if given.get("parallel_tool_calls", True) else 1,
    )
