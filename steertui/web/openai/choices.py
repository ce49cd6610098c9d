"""Make the choices of OpenAI's responses: of a chat completion and of a completion, whole or as chunks."""

import secrets
from collections.abc import Sequence
from typing import Any, TypeAlias

from steertui.runtime.visitors.requests import Ended, TextAdded, TokenLogprob
from steertui.web.openai.request import ApiRequest

Json: TypeAlias = dict[str, Any]


class ChatChoices:
    """Each method makes the fields of a choice, apart from its index. The last chunk gets the finish reason."""

    id_prefix, prompt_parameter = "chatcmpl", "messages"
    whole_object, chunk_object = "chat.completion", "chat.completion.chunk"

    def __init__(self, request: ApiRequest) -> None:
        self._request = request

    def whole(self, added: TextAdded, ended: Ended) -> Json:
        message: Json = {"role": "assistant", "content": added.text, "refusal": None}
        if calls := self._calls(ended):
            message |= {"content": added.text or None, "tool_calls": calls}
        return {"message": message, "logprobs": self._logprobs(added.logprobs)}

    def opening_chunks(self) -> list[Json]:
        return [{"delta": {"role": "assistant", "content": ""}, "logprobs": None}]

    def text_chunk(self, added: TextAdded) -> Json:
        return {"delta": {"content": added.text}, "logprobs": self._logprobs(added.logprobs)}

    def closing_chunks(self, ended: Ended) -> list[Json]:
        deltas = [{"tool_calls": [{"index": index} | call]} for index, call in enumerate(self._calls(ended))]
        return [{"delta": delta, "logprobs": None} for delta in (*deltas, {})]

    def _calls(self, ended: Ended) -> list[Json]:
        functions = ({"name": call.name, "arguments": call.arguments_json()} for call in ended.calls)
        calls = [{"id": f"call_{secrets.token_hex(12)}", "type": "function", "function": own} for own in functions]
        return calls[: self._request.most_calls]

    def _logprobs(self, tokens: Sequence[TokenLogprob]) -> Json | None:
        def entry(token: bytes, logprob: float | None) -> Json:
            return {"token": _spelling(token), "logprob": logprob, "bytes": list(token) or None}

        content = [
            entry(token.token, token.logprob) | {"top_logprobs": [entry(*other) for other in token.top]}
            for token in tokens
        ]
        return {"content": content, "refusal": None} if self._request.with_logprobs else None


class CompletionChoices:
    id_prefix, prompt_parameter = "cmpl", "prompt"
    whole_object = chunk_object = "text_completion"

    def __init__(self, request: ApiRequest) -> None:
        self._request = request

    def whole(self, added: TextAdded, ended: Ended) -> Json:
        return self.text_chunk(added)

    def opening_chunks(self) -> list[Json]:
        return []

    def text_chunk(self, added: TextAdded) -> Json:
        logprobs = {
            "tokens": [_spelling(token.token) for token in added.logprobs],
            "token_logprobs": [token.logprob for token in added.logprobs],
            "top_logprobs": [_by_spelling(token) for token in added.logprobs],
            "text_offset": [token.offset for token in added.logprobs],
        }
        return {"text": added.text, "logprobs": logprobs if self._request.with_logprobs else None}

    def closing_chunks(self, ended: Ended) -> list[Json]:
        return [self.text_chunk(TextAdded(""))]


Choices: TypeAlias = ChatChoices | CompletionChoices


def _spelling(token: bytes) -> str:
    """Decode a token. One that is only part of a character is spelt out, so that no two look the same."""
    try:
        return token.decode()
    except UnicodeDecodeError:
        return "bytes:" + "".join(f"\\x{byte:02x}" for byte in token)


def _by_spelling(token: TokenLogprob) -> dict[str, float] | None:
    """List the likeliest tokens and the token itself. Of two tokens with one text, the likelier counts."""
    if token.logprob is None:
        return None
    by_spelling: dict[str, float] = {}
    for other, logprob in (*token.top, (token.token, token.logprob)):
        by_spelling.setdefault(_spelling(other), logprob)
    return by_spelling
