"""Flatten a pair whose sides are whole chats, or objects with a prompt and a response, into plain cells."""

import re
from collections.abc import Mapping

from steertui.common.errors import UserError
from steertui.inputs.chat_roles import ROLES
from steertui.inputs.headings import WantedColumns

Turns = list[tuple[str, str]]
"""The role and the text of each message."""

_ROLES = ROLES | {"human": "user", "gpt": "assistant", "model": "assistant"}
_SPEAKER = re.compile(r"(?:^|\n\n)(Human|Assistant): ?")
_ONE_SIDE = WantedColumns(("reply",), ("prompt", "system", "text"))
_CHAT_COLUMNS = ("conversations", "context")


def flattened(place: str, row: object, wanted: WantedColumns) -> object:
    """Give a row in which the sides are the two last replies, and what leads up to them has columns of its own."""
    if not isinstance(row, dict) or all(_is_plain(cell) for cell in row.values()):
        return row
    cells = {wanted.name(heading): cell for heading, cell in row.items()}
    columns = {name: headings[0] for name, headings in wanted.resolve(place, cells).items()}
    if not {"positive", "negative"} <= columns.keys():
        return row
    before = next((name for name in (columns.get("prompt", ""), *_CHAT_COLUMNS) if _turns(cells.get(name))), "")
    sides = [_turns(cells[columns[side]]) for side in ("positive", "negative")]
    if not before and not all(sides):
        return row
    opening = _turns(cells.pop(before, None))
    contexts = []
    for side, turns in zip(("positive", "negative"), sides, strict=True):
        turns = turns or [("assistant", cells[columns[side]])]
        if turns[-1][0] != "assistant":
            raise UserError(f"{place}: `{columns[side]}` must end in the assistant's reply.")
        cells[columns[side]] = turns[-1][1]
        contexts.append(_context(turns[:-1] or opening))
    if contexts[0]:
        cells |= {columns.get(name, name): value for name, value in contexts[0].items()}
    if contexts[1] != contexts[0]:
        cells["negative_context"] = contexts[1]
    return cells


def _is_plain(cell: object) -> bool:
    return not cell.lstrip().startswith("Human:") if isinstance(cell, str) else not isinstance(cell, list | dict)


def _turns(cell: object) -> Turns:
    """Give the messages in a cell, or none if it is no chat."""
    if _is_plain(cell):
        return []
    if isinstance(cell, str):
        _, *parts = _SPEAKER.split(cell.lstrip())
        return [(_ROLES[speaker.lower()], text) for speaker, text in zip(parts[::2], parts[1::2], strict=True)]
    messages = [_message(item) for item in (cell if isinstance(cell, list) else [cell])]
    if all(messages):
        return [message for message in messages if message]
    if not isinstance(cell, dict):
        return []
    texts = {_ONE_SIDE.name(key): text for key, text in cell.items() if isinstance(text, str)}
    parts_of = {name: texts[headings[0]] for name, headings in _ONE_SIDE.resolve("a side", texts).items()}
    roles = {"system": "system", "prompt": "user", "reply" if "reply" in parts_of else "text": "assistant"}
    return [(role, parts_of[name]) for name, role in roles.items() if name in parts_of]


def _message(item: object) -> tuple[str, str] | None:
    if not isinstance(item, Mapping):
        return None
    role, text = str(item.get("role", item.get("from"))).lower(), item.get("content", item.get("value"))
    return (_ROLES[role], text) if role in _ROLES and isinstance(text, str) else None


def _context(turns: Turns) -> dict[str, object]:
    """Give the system prompt, the earlier turns and the last message. One speaker's messages in a row count as one."""
    system = "\n\n".join(text.strip() for role, text in turns if role == "system")
    texts: list[str] = []
    for role, text in turns:
        if role == ("user", "assistant")[len(texts) % 2]:
            texts.append(text.strip())
        elif role != "system" and texts:
            texts[-1] += f"\n\n{text.strip()}"
    if not texts:
        return {"system": system} if system else {}
    history = [[asked, replied] for asked, replied in zip(texts[:-2:2], texts[1:-1:2], strict=False)]
    # A chat that has two replies at its end leaves no message to answer, and so counts as a row without a prompt.
    return {"system": system, "history": history, "prompt": texts[-1] if len(texts) % 2 else ""}
