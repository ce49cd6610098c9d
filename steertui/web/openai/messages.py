"""Read the messages and the tools of a request for an OpenAI chat completion."""

import itertools
import re
from collections.abc import Iterator
from typing import Any, Literal

import msgspec
from msgspec import Struct, structs

from steertui.inputs.chats import ROLES
from steertui.model.chat.messages import Message, Tool, ToolCall
from steertui.web.guard import RefusalError
from steertui.web.openai.errors import converted, invalid, unsupported

MAX_MESSAGES = 200
MAX_DEPTH = 32

_ROLES = ROLES | {"tool": "tool"}
_FURTHER_FIELD = {"assistant": "tool_calls", "tool": "tool_call_id"}


class _Function(Struct):
    """The fields that a function has in a tool, in a call, or in a choice."""

    name: str
    description: str | None = None
    parameters: dict[str, Any] | None = None
    arguments: str | dict[str, Any] = ""


class _Entry(Struct):
    function: _Function
    type: Literal["function"] = "function"
    id: str = ""


class _Allowed(Struct):
    mode: Literal["auto", "required"]
    tools: list[_Entry]


def read_messages(given: list[dict[str, Any]]) -> tuple[str, tuple[Message, ...], str]:
    """Read the system prompt, the other messages, and the text of a last one by the assistant, which is to be
    continued. The messages start with the user's, and neighbours by the user or by the assistant are joined."""
    if len(given) > MAX_MESSAGES:
        raise RefusalError(413, f"A request has {MAX_MESSAGES} messages at most.", "request_too_large", "messages")
    system: list[str] = []
    messages: list[Message] = []
    for message in _each_message(given):
        if message.role == "system":
            system.append(message.content)
        elif messages and messages[-1].role == message.role != "tool":
            before = messages.pop()
            content = "\n\n".join(filter(None, (before.content, message.content)))
            messages.append(Message(message.role, content, before.calls + message.calls))
        else:
            messages.append(message)
    if not messages or messages[0].role != "user":
        messages.insert(0, Message("user", ""))
    prefill = messages.pop().content if messages[-1].role == "assistant" and not messages[-1].calls else ""
    if messages[-1].calls:
        raise invalid("messages", "ends in calls of tools. Add a `tool` message with the result of each")
    if not messages[-1].plain_text().strip():
        raise invalid("messages", "needs a message by the user to answer, which isn't empty")
    return "\n\n".join(system), tuple(messages), prefill


def read_tools(given: list[dict[str, Any]], choice: str | dict[str, Any]) -> tuple[tuple[Tool, ...], bool]:
    """Read the tools that the choice leaves on offer, and whether the model has to call one."""
    tools = {}
    for number, entry in enumerate(given):
        function = converted(entry, _Entry, place := f"tools[{number}]").function
        if not re.fullmatch(r"[\w-]{1,64}", function.name, re.ASCII):
            raise invalid(f"{place}.function.name", "has 1 to 64 letters, digits, underscores and dashes")
        parameters = _shallow(function.parameters or {}, f"{place}.function.parameters")
        tools[function.name] = Tool(function.name, function.description or "", parameters)
    if isinstance(choice, str):
        mode = converted(choice, Literal["none", "auto", "required"], "tool_choice")
        names = [] if mode == "none" else list(tools)
    elif choice.get("type") == "allowed_tools":
        allowed = converted(choice.get("allowed_tools"), _Allowed, "tool_choice.allowed_tools")
        mode, names = allowed.mode, [entry.function.name for entry in allowed.tools]
    else:
        mode, names = "required", [converted(choice, _Entry, "tool_choice").function.name]
    if not set(names) <= tools.keys() or (mode == "required" and not names):
        raise invalid("tool_choice", "asks for a tool that isn't in `tools`")
    return tuple(tool for name, tool in tools.items() if name in names), mode == "required"


def _each_message(given: list[dict[str, Any]]) -> Iterator[Message]:
    calls: dict[str, ToolCall] = {}  # By the id that the request gives them.
    numbers = itertools.count(1)
    for number, fields in enumerate(given):
        place = f"messages[{number}]"
        role: Any = _role(fields)
        if not role:
            raise invalid(f"{place}.role", f"is one of {', '.join(_ROLES)}")
        known = ("role", "content", "name", _FURTHER_FIELD.get(role))
        if others := [name for name, value in fields.items() if value and name not in known]:
            raise unsupported(f"{place}.{others[0]}")
        made = []
        for entry in converted(fields.get("tool_calls") or [], list[_Entry], f"{place}.tool_calls"):
            arguments = _arguments(entry.function.arguments, f"{place}.tool_calls")
            # Mistral's templates refuse an id that isn't nine letters and digits.
            calls[entry.id] = ToolCall(entry.function.name, arguments, f"call{next(numbers):05}")
            made.append(calls[entry.id])
        content = fields.get("content")
        text = "" if content is None and role == "assistant" else _text(content, f"{place}.content")
        message = Message(role, _with_name(text, fields, given, place), tuple(made))
        if role == "tool":
            if not (call := calls.get(str(fields.get("tool_call_id")))):
                raise invalid(f"{place}.tool_call_id", "must be the id of a call in an earlier message")
            message = structs.replace(message, result_of=call)
        yield message


def _role(fields: dict[str, Any]) -> str | None:
    return _ROLES.get(str(fields.get("role")))


def _with_name(text: str, fields: dict[str, Any], given: list[dict[str, Any]], place: str) -> str:
    """Chat templates have no place for a name, so it goes before the text. A model copies a label that stands before
    its own replies, so in other roles than the user's a name is given only if it tells speakers apart."""
    name, role = converted(fields.get("name"), str | None, f"{place}.name"), _role(fields)
    names = {str(other["name"]) for other in given if _role(other) == role and other.get("name")}
    needed = role == "user" or (role != "tool" and len(names) > 1)
    return f"{name}: {text}" if name and text and needed else text


def _arguments(given: str | dict[str, Any], place: str) -> dict[str, Any]:
    try:
        arguments = msgspec.json.decode(given or "{}", type=dict[str, Any]) if isinstance(given, str) else given
    except (msgspec.DecodeError, RecursionError):
        raise invalid(place, "has `arguments` that aren't a JSON object") from None
    return _shallow(arguments, place)


def _shallow(value: dict[str, Any], place: str) -> dict[str, Any]:
    level: list[Any] = [value]
    for _ in range(MAX_DEPTH):
        containers = (outer for outer in level if isinstance(outer, dict | list))
        level = [inner for outer in containers for inner in (outer.values() if isinstance(outer, dict) else outer)]
    if level:
        raise invalid(place, f"is nested more than {MAX_DEPTH} deep")
    return value


def _text(content: object, place: str) -> str:
    if isinstance(content, str):
        return content
    if not isinstance(content, list):
        raise invalid(place, "is a text, or a list of text parts")
    for number, part in enumerate(content):
        if not (isinstance(part, dict) and part.get("type") == "text" and isinstance(part.get("text"), str)):
            kind = part.get("type") if isinstance(part, dict) else None
            raise invalid(f"{place}[{number}]", f"is {kind!r}. Only text is supported")
    return "\n".join(part["text"] for part in content)
