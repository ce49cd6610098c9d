"""Read a chat from the cells of a table: lists of messages, transcripts, or objects with a prompt and a response."""

import ast
import json
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import zip_longest

from steertui.inputs.headings import WantedColumns, is_doubtful

Messages = list[tuple[str, str]]
"""The role and the text of each message."""

ROLES = {"system": "system", "developer": "system", "user": "user", "assistant": "assistant"}
_ROLES = ROLES | {"human": "user", "gpt": "assistant", "model": "assistant"}
_LIST_AS_TEXT = re.compile(r"""\s*\[\s*[\[{"']""")
_EXCHANGE = WantedColumns((), ("reply", "prompt", "system", "text"))


@dataclass(frozen=True)
class Chat:
    system: str
    history: tuple[tuple[str, str], ...]
    """The messages and replies before the prompt."""
    prompt: str
    reply: str


def chat_of(messages: Messages) -> Chat:
    """Sort messages into a chat. One speaker's messages in a row count as one, and a greeting answers an empty one."""
    system = "\n\n".join(dict.fromkeys(text for role, text in messages if role == "system" and text))
    texts: list[str] = []
    for role, text in _spoken(messages):
        if role == ("user", "assistant")[len(texts) % 2]:
            texts.append(text)
        elif texts:
            texts[-1] += f"\n\n{text}"
        else:
            texts = ["", text]
    *history, (prompt, reply) = list(zip_longest(texts[::2], texts[1::2], fillvalue="")) or [("", "")]
    return Chat(system, tuple(history), prompt, reply)


def joined(before: Messages, after: Messages) -> Messages:
    """Put two parts of a chat together. The second may repeat the end of the first, or start the chat over."""
    systems = [message for message in (*before, *after) if message[0] == "system"]
    first, second = _spoken(before), _spoken(after)
    if first[:1] == second[:1] and len(second) >= len(first):
        return systems + second
    for at in range(len(first)):
        if first[at][0] == "user" and first[at:] == second[: len(first) - at]:
            return systems + first[:at] + second
    if first and second and first[-1][0] == second[0][0] == "user":  # The second has its own wording of the question.
        return systems + joined(first[:-1], second)
    return systems + first + second


def stripped(messages: Messages) -> Messages:
    return [(role, text.strip()) for role, text in messages]


def messages_in(cell: object) -> Messages:
    """List the messages in a cell, which are none if it is no chat."""
    if isinstance(cell := parsed(cell), str):
        return _transcript(cell.lstrip())
    messages = [_message(item) for item in (cell if isinstance(cell, list) else [cell])]
    if all(messages):
        return [message for message in messages if message]
    if not isinstance(cell, dict):
        return []
    texts = {_EXCHANGE.name(key): text for key, text in cell.items() if isinstance(text, str)}
    keys = _EXCHANGE.matches(texts)
    if any(map(is_doubtful, keys.values())):
        return []
    parts = {name: "\n\n".join(filter(None, (texts[key] for key in found))) for name, found in keys.items()}
    roles = {"system": "system", "prompt": "user", "reply" if "reply" in parts else "text": "assistant"}
    return [(role, parts[name]) for name, role in roles.items() if name in parts]


def prompt_messages(cell: object) -> Messages:
    """List the messages of a prompt. A text is one message, unless it is a transcript that waits for a reply."""
    if not isinstance(cell, str):
        return messages_in(cell)
    is_chat = cell.rstrip().endswith("Assistant:") or _LIST_AS_TEXT.match(cell)
    return (messages_in(cell) if is_chat else []) or [("user", cell)]


def parsed(cell: object) -> object:
    """Read a list that JSON or a data frame has written into a cell as text. Any other cell stays as it is."""
    if isinstance(cell, str) and _LIST_AS_TEXT.match(cell):
        for parse in (json.loads, ast.literal_eval):
            with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
                return parse(cell.strip())
    return cell


def _spoken(messages: Messages) -> Messages:
    return [message for message in messages if message[0] != "system"]


def _transcript(text: str) -> Messages:
    if not text.startswith("Human:"):
        return []
    gap = "\n\n" if "\n\nAssistant:" in text else "\n"
    _, *parts = re.split(f"(?:^|{gap})(Human|Assistant): ?", text)
    messages = stripped([(_ROLES[role.lower()], said) for role, said in zip(parts[::2], parts[1::2], strict=True)])
    return messages[:-1] if messages[-1] == ("assistant", "") else messages  # That one only says who speaks next.


def _message(item: object) -> tuple[str, str] | None:
    if not isinstance(item, Mapping):
        return None
    role, text = str(item.get("role", item.get("from"))).lower(), item.get("content", item.get("value"))
    if not isinstance(text, str) and isinstance(text, Sequence):  # OpenAI's format allows a list of parts.
        parts = [part.get("text") if isinstance(part, Mapping) else None for part in text]
        text = "".join(map(str, parts)) if all(isinstance(part, str) for part in parts) else None
    return (_ROLES[role], str(text)) if role in _ROLES and isinstance(text, str) else None
