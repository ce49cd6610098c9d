"""Flatten a pair whose sides or prompt are chats into plain cells."""

from steertui.common.errors import UserError
from steertui.inputs import chats
from steertui.inputs.chats import Chat, Messages
from steertui.inputs.headings import WantedColumns
from steertui.inputs.tables import is_empty
from steertui.inputs.workbook import Unclear

_CHAT_COLUMNS = ("conversations", "conversation", "context", "messages")
_UNASKED = Unclear("a side's reply follows another reply, with no message from the user between them.", "")


def flattened(place: str, row: object, wanted: WantedColumns) -> object:
    """Make a row in which the sides are the two last replies, and what leads up to them has columns of its own."""
    if not isinstance(row, dict) or not any(map(chats.messages_in, row.values())):
        return row
    cells = {wanted.name(heading): cell for heading, cell in row.items()}
    if wanted.lacking(filled := [name for name, cell in cells.items() if not is_empty(cell)]):
        return row
    columns = wanted.resolve(place, filled)
    parts = {role: _messages(role, [cells[name] for name in headings]) for role, headings in columns.items()}
    if not all(parts.values()):
        return row  # The table says which cell is neither a text nor a chat.
    free = [name for name in _CHAT_COLUMNS if name in filled and name not in wanted.taken(filled)]
    earlier = next((name for name in free if chats.messages_in(cells.get(name))), "")
    opening = _up_to(parts.get("prompt", []), chats.stripped(chats.messages_in(cells.pop(earlier, None))))
    if history := parts.get("history"):
        opening = chats.joined(history, opening) if len(opening) > 1 else history + opening
    opening = parts.get("system", []) + opening
    for name in (*columns.get("prompt", ()), *columns.get("history", ())):
        cells[name] = ""
    contexts = []
    for side in ("positive", "negative"):
        *before, (role, reply) = chats.joined(opening, parts[side])
        if role != "assistant":
            raise UserError(f"{place}: `{columns[side][0]}` must end in the assistant's reply.")
        chat = chats.chat_of(before)
        cells[columns[side][0]] = _UNASKED if chat.reply else reply
        contexts.append(context_of(chat))
    cells |= {columns.get(name, [name])[0]: value for name, value in contexts[0].items()}
    if contexts[1] != contexts[0]:
        cells["negative_context"] = contexts[1]
    return cells


def context_of(chat: Chat) -> dict[str, object]:
    """Put what a reply answers as a concept file has it."""
    if not chat.prompt:
        return {"system": chat.system} if chat.system else {}
    return {"system": chat.system, "history": [list(turn) for turn in chat.history], "prompt": chat.prompt}


def _messages(role: str, cells: list[object]) -> Messages:
    """Read a column's cells as messages. Only an instruction with its input has two."""
    if len(cells) == 1 and role != "system" and (messages := chats.messages_in(cells[0])):
        return chats.stripped(messages)
    if role == "history" and isinstance(turns := chats.parsed(cells[0]), list):
        if all(isinstance(turn, list) and [*map(type, turn)] == [str, str] for turn in turns):
            return [message for turn in turns for message in zip(("user", "assistant"), turn, strict=True)]
    elif role != "history" and all(isinstance(cell, str) for cell in cells):
        speaker = {"system": "system", "prompt": "user"}.get(role, "assistant")
        return [(speaker, "\n\n".join(str(cell).strip() for cell in cells))]
    return []


def _up_to(prompt: Messages, chat: Messages) -> Messages:
    """Put a chat that has a column of its own before the prompt. The chat may hold the prompt, and a reply to it."""
    if not chat or len(prompt) > 1:
        return prompt or chat
    if chat[-1][0] == "user":
        return chat
    return chat[:-1] if prompt and chat[-2:-1] == prompt else chat + prompt
