"""Turn a stranger's request into what the model is asked: one turn of a chat, or a turn for each prompt."""

from typing import Any

import msgspec

from steertui.engine.options import Options
from steertui.engine.planning import check_length, longest_prompt
from steertui.engine.prompts import prompt_of
from steertui.engine.requests import MessageRequest
from steertui.model.chat.chat_format import ChatFormat, PromptError
from steertui.model.chat.messages import ToolChat, as_plain_chat
from steertui.model.model import Model
from steertui.runtime.visitors.requests import VisitorRequest


def turns_of(model: Model, request: VisitorRequest, defaults: Options, parent: int | None) -> list[MessageRequest]:
    options = defaults.changed(**{name: _escaped(model.chat, value) for name, value in request.options.items()})
    if request.prompts:
        return [_completion(model, request, options, prompt) for prompt in request.prompts]
    return [_chat_turn(model, request, options, parent)]


def _completion(
    model: Model, request: VisitorRequest, options: Options, prompt: str | tuple[int, ...]
) -> MessageRequest:
    """Nothing is escaped here. The sender writes the whole prompt, so there is no template to break out of."""
    chat = model.chat
    ids = (chat.encode(prompt, special=True) or chat.start_token()) if isinstance(prompt, str) else prompt
    check_length(model, ids)  # Every prompt is checked before the first is answered.
    if max(ids) >= model.backend.vocabulary:
        raise PromptError(f"The prompt has token {max(ids)}, and the model's last is {model.backend.vocabulary - 1}.")
    return MessageRequest(
        chat.prompt_text(ids),
        options.changed(raw=True, system="", thinking=False),
        prompt_ids=ids,
        logprobs=request.logprobs,
        scores_prompt=request.echo and request.logprobs is not None,
    )


def _chat_turn(model: Model, request: VisitorRequest, options: Options, parent: int | None) -> MessageRequest:
    chat, message, tool_chat = model.chat, model.chat.escape_special(request.message), None
    history = _escaped(chat, request.history) if parent is None else ()
    if (
        request.visitor.kind == "visitor"
    ):  # A program is told that its chat is too long, but a visitor can't cut theirs.
        while history and len(prompt_of(chat, options, message, history)) > longest_prompt(model, options):
            history = history[1:]
    if request.tool_chat:
        tool_chat = msgspec.convert(_escaped(chat, msgspec.to_builtins(request.tool_chat)), ToolChat)
        history, message = as_plain_chat(tool_chat.messages)
        tool_format = chat.tool_format if tool_chat.tools and not options.raw else None
        if request.must_call:
            if not tool_format or tool_format.in_thinking:
                raise PromptError("This model can't be made to call a tool. Leave out `tool_choice`.", "tool_choice")
            options = options.changed(prefill=tool_format.opening(tool_chat.tools), thinking=False)
        elif tool_format and tool_format.in_thinking and not options.prefill:
            options = options.changed(thinking=True)
    return MessageRequest(message, options, parent, history=history, tool_chat=tool_chat, logprobs=request.logprobs)


def _escaped(chat: ChatFormat, value: Any) -> Any:
    """Escape the template's own tokens in every text that a value holds."""
    if isinstance(value, dict):
        return {_escaped(chat, key): _escaped(chat, inner) for key, inner in value.items()}
    if isinstance(value, list | tuple):
        return type(value)(_escaped(chat, inner) for inner in value)
    return chat.escape_special(value) if isinstance(value, str) else value
