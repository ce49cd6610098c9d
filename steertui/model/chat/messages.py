"""Define the messages of a chat in which the model may call tools."""

import json
from collections.abc import Sequence
from typing import Annotated, Any, Literal

from msgspec import Meta, Struct


class ToolCall(Struct, frozen=True):
    name: str
    arguments: dict[str, Any]
    id: str = ""

    def arguments_json(self) -> str:
        return json.dumps(self.arguments, ensure_ascii=False, allow_nan=False)


class Message(Struct, frozen=True, omit_defaults=True):
    role: Literal["system", "user", "assistant", "tool"]
    content: str
    calls: tuple[ToolCall, ...] = ()
    """The calls that the assistant made."""
    result_of: ToolCall | None = None
    """The call that a tool's message answers."""

    def plain_text(self) -> str:
        """Describe the message with its calls, or the call that it answers, in plain words."""
        if self.result_of:
            return f"Result of {self.result_of.name}: {self.content}"
        calls = (f"{call.name}({call.arguments_json()})" for call in self.calls)
        return "\n".join(filter(None, (self.content, *calls)))

    def for_template(self, as_parts: bool = False) -> dict[str, Any]:
        """Return the message in the shape that chat templates read. Some read its content only as a list of parts."""
        content = [{"type": "text", "text": self.content}] if as_parts else self.content
        fields: dict[str, Any] = {"role": self.role, "content": content}
        if self.calls:
            fields["tool_calls"] = [
                {"id": call.id, "type": "function", "function": {"name": call.name, "arguments": call.arguments}}
                for call in self.calls
            ]
        if self.result_of:
            fields |= {"tool_call_id": self.result_of.id, "name": self.result_of.name}
        return fields


class Tool(Struct, frozen=True):
    name: str
    description: str = ""
    parameters: dict[str, Any] = {}
    """A JSON schema of its arguments."""

    def for_template(self) -> dict[str, Any]:
        parameters = self.parameters or {"type": "object", "properties": {}}
        function = {"name": self.name, "description": self.description, "parameters": parameters}
        return {"type": "function", "function": function}


class ToolChat(Struct, frozen=True):
    """The tools on offer, and all the messages after the system prompt. The last is the user's or a tool's."""

    tools: tuple[Tool, ...]
    messages: Annotated[tuple[Message, ...], Meta(min_length=1)]


def as_plain_chat(messages: Sequence[Message]) -> tuple[tuple[tuple[str, str], ...], str]:
    """Split into (message, reply) pairs and the last message. A tool's result counts as the user's words."""
    turns: list[list[str]] = [[]]  # The user has the first turn, so an odd count ends with the user's.
    for message in messages:
        if (message.role == "assistant") == (len(turns) % 2 == 1):
            turns.append([])
        turns[-1].append(message.plain_text())
    texts = ["\n\n".join(turn) for turn in turns]
    return tuple(zip(texts[:-1:2], texts[1::2], strict=False)), texts[-1]
