"""Read the calls of tools from a reply, in the format that each family of models writes them in."""

import json
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, TypeAlias

from msgspec import structs

from steertui.model.chat.messages import Message, Tool, ToolCall

_Reader: TypeAlias = Callable[[str, Mapping[str, Tool]], tuple[list[ToolCall], str]]
"""Takes the text after an opener. Gives the calls that it starts with and the text after them, or raises ValueError."""

_JSON = json.JSONDecoder(strict=False)  # Models put bare line breaks into strings.
_GEMMA_QUOTE = '<|"|>'
_GEMMA_STRING_OR_KEY = re.compile(r'<\|"\|>(.*?)<\|"\|>|([^\s,:{}\[\]]+)(?=:)', re.DOTALL)
_XML_FUNCTION = re.compile(r"\s*<function=([^>\n]+)>(.*?)</function>", re.DOTALL)
_XML_PARAMETER = re.compile(r"<parameter=([^>\n]+)>\n?(.*?)\n?</parameter>", re.DOTALL)


@dataclass(frozen=True)
class ToolFormat:
    start: str
    """How a call begins, with NAME for the tool's name."""
    openers: tuple[str, ...]
    """The markers that may come before a call."""
    read: _Reader
    other_markers: tuple[str, ...] = ()
    bare: bool = False
    """Whether an answer that starts with JSON may be a call, without any opener."""
    in_thinking: bool = False
    """Whether the model makes its calls while it thinks, and so can't make any with thinking off."""
    write: Callable[[list[dict[str, Any]]], str] | None = None
    """Writes earlier calls, for a template that leaves them out."""

    def opening(self, tools: Sequence[Tool]) -> str:
        """Write a start for a reply that leaves the model no choice but to call one of these tools."""
        return self.start.replace("NAME", tools[0].name) if len(tools) == 1 else self.start.partition("NAME")[0]

    def may_be_bare_call(self, text: str) -> bool:
        return self.bare and text.lstrip().startswith(("{", "["))

    def calls_in(self, text: str, tools: Sequence[Tool]) -> list[ToolCall]:
        """Parse a reply's calls, up to the first that is malformed or that names a tool which isn't on offer."""
        by_name, opener = {tool.name: tool for tool in tools}, re.compile("|".join(map(re.escape, self.openers)))
        if self.may_be_bare_call(text):
            text = self.openers[0] + text
        calls: list[ToolCall] = []
        while found := opener.search(text):
            try:
                new, text = self.read(text[found.end() :], by_name)
                for call in new:
                    call.arguments_json().encode()  # This refuses NaN, and half of a surrogate pair.
                    if call.name not in by_name:
                        return calls
                    calls.append(call)
            except (ValueError, RecursionError):
                break
        return calls

    def with_calls_written(self, message: Message) -> Message:
        if not (message.calls and self.write):
            return message
        written = self.write([{"name": call.name, "arguments": call.arguments} for call in message.calls])
        return structs.replace(message, content="\n".join(filter(None, (message.content, written))), calls=())


def _call(name: object, arguments: object) -> ToolCall:
    arguments = _JSON.decode(arguments) if isinstance(arguments, str) else arguments
    if not (isinstance(name, str) and isinstance(arguments, dict)):
        raise ValueError("a call has a name and an object of arguments")
    return ToolCall(name, arguments)


def _leading_json(text: str) -> tuple[Any, str]:
    text = text.lstrip()
    value, end = _JSON.raw_decode(text)
    return value, text[end:]


def _matched(pattern: str | re.Pattern[str], text: str) -> re.Match[str]:
    if not (match := re.match(pattern, text)):
        raise ValueError("no call starts here")
    return match


def _read_json(text: str, tools: Mapping[str, Tool]) -> tuple[list[ToolCall], str]:
    """Read an object with a name and arguments, or a list of them."""
    value, rest = _leading_json(text)
    objects = value if isinstance(value, list) else [value]
    if not all(isinstance(call, dict) for call in objects):
        raise ValueError("a call is an object")
    return [_call(call.get("name"), call.get("arguments", call.get("parameters", {}))) for call in objects], rest


def _read_name_then_json(separator: str, text: str, tools: Mapping[str, Tool]) -> tuple[list[ToolCall], str]:
    match = _matched(rf"\s*([\w-]+).*?{re.escape(separator)}", text)
    arguments, rest = _leading_json(text[match.end() :])
    return [_call(match[1], arguments)], rest


def _read_gemma(text: str, tools: Mapping[str, Tool]) -> tuple[list[ToolCall], str]:
    """Read `call:name{key:value}`, which is JSON but for its bare keys and its own quotation mark."""
    match = _matched(r"(?s)call:([\w-]+)(\{.*?\})<tool_call\|>", text)
    as_json = _GEMMA_STRING_OR_KEY.sub(lambda found: json.dumps(found[2] or found[1]), match[2])
    return [_call(match[1], as_json)], text[match.end() :]


def _read_xml(text: str, tools: Mapping[str, Tool]) -> tuple[list[ToolCall], str]:
    """Read a call whose arguments are all written as text. The tool's schema says which of them are strings."""
    match = _matched(_XML_FUNCTION, text)
    schema = tools[match[1]].parameters if match[1] in tools else {}
    arguments = {name: _typed(value, name, schema) for name, value in _XML_PARAMETER.findall(match[2])}
    return [ToolCall(match[1], arguments)], text[match.end() :]


def _typed(value: str, name: str, schema: dict[str, Any]) -> object:
    properties = schema.get("properties")
    own = properties.get(name) if isinstance(properties, dict) else None
    kinds = [own, *own["anyOf"]] if isinstance(own, dict) and isinstance(own.get("anyOf"), list) else [own]
    if any(isinstance(kind, dict) and "string" in str(kind.get("type")) for kind in kinds):
        return value
    try:
        return _JSON.decode({"True": "true", "False": "false", "None": "null"}.get(value, value))
    except ValueError:
        return value


def _write_tagged(calls: list[dict[str, Any]]) -> str:
    return "\n".join(f"<tool_call>\n{json.dumps(call, ensure_ascii=False)}\n</tool_call>" for call in calls)


def _write_list(calls: list[dict[str, Any]]) -> str:
    return f"<|tool_call|>{json.dumps(calls, ensure_ascii=False)}"


FORMATS = {
    "hermes": ToolFormat(
        '<tool_call>\n{"name": "NAME", "arguments":',
        ("<tool_call>",),
        _read_json,
        ("</tool_call>",),
        write=_write_tagged,
    ),
    "qwen xml": ToolFormat("<tool_call>\n<function=NAME>\n", ("<tool_call>",), _read_xml, ("</tool_call>",)),
    "granite": ToolFormat(
        '<|tool_call|>[{"name": "NAME", "arguments":',
        ("<|tool_call|>", "<tool_call>"),
        _read_json,
        bare=True,
        write=_write_list,
    ),
    "mistral list": ToolFormat('[TOOL_CALLS][{"name": "NAME", "arguments":', ("[TOOL_CALLS]",), _read_json),
    "mistral": ToolFormat(
        "[TOOL_CALLS]NAME", ("[TOOL_CALLS]",), partial(_read_name_then_json, "[ARGS]"), ("[CALL_ID]", "[ARGS]")
    ),
    "llama": ToolFormat('{"name": "NAME", "parameters":', ("<|python_tag|>",), _read_json, bare=True),
    "gemma": ToolFormat("<|tool_call>call:NAME{", ("<|tool_call>",), _read_gemma, ("<tool_call|>", _GEMMA_QUOTE)),
    "harmony": ToolFormat(
        "to=functions.NAME", ("to=functions.",), partial(_read_name_then_json, "<|message|>"), in_thinking=True
    ),
}


def recognise(render: Callable[[Sequence[Message], Sequence[Tool]], str]) -> ToolFormat | None:
    """Find a template's format from how it renders a trial chat. Give None if it has no tools, or an unknown format."""
    schema = {"type": "object", "properties": {"text": {"type": "string", "description": "Any text."}}}
    tools, call = [Tool("qxz_tool", "A tool.", schema)], ToolCall("qxz_tool", {"text": "QXZARGUMENT"}, "call00001")
    question = Message("user", "Hello")
    offer = render([question], tools)
    if call.name not in offer:
        return None
    called = render([question, Message("assistant", "", (call,)), Message("tool", "1", result_of=call)], tools)
    for tool_format in FORMATS.values():
        if "QXZARGUMENT" not in called:  # The template leaves calls out, so only its instructions name the format.
            if tool_format.write and tool_format.openers[0] in offer:
                return tool_format
        elif "".join(tool_format.opening(tools).split()) in "".join(called.split()):
            return replace(tool_format, write=None)
    return None
