"""Guess from their cells which columns a command lacks. Where no guess would make sense, there is none."""

import re
from collections.abc import Mapping, Sequence
from typing import TypeAlias

from steertui.common.numeral import Numeral
from steertui.inputs.column_choices import Choice
from steertui.inputs.headings import WantedColumns
from steertui.inputs.yaml_traps import SENTENCE_MARKS

Columns: TypeAlias = Mapping[str, Sequence[object]]
"""The cells of each column, without the empty ones."""

_REMARKS = re.compile(
    r"(.*_)?(id|note|comment|remark|author|url|date|reason|rationale|explanation|meta|metadata|tag)s?"
)
_METADATA = re.compile(r"(.*_)?(kind|type|topic|category|class|label|split|name|model|language|subject|title)s?")
_NEGATIVE_WORDS = {"negative", "neg", "bad", "worse", "worst", "wrong", "incorrect", "false", "rejected", "not"}
_POSITIVE_WORDS = {"positive", "pos", "good", "better", "best", "right", "correct", "true", "chosen", "preferred"}


def guesses(columns: Columns, wanted: WantedColumns) -> list[Choice]:
    """Suggest headings for the required columns that are lacking."""
    lacking, taken = wanted.lacking(columns), wanted.taken(columns)
    free = {name: cells for name, cells in columns.items() if name not in taken and not is_remark(name, cells)}
    if lacking == ["label"]:
        labels = [name for name, cells in free.items() if _is_label(cells)]
        return [(f"`{name}` holds the labels", {"label": name}) for name in labels if len(labels) == 1]
    if lacking == ["prompt"]:
        return text_guess(free, "prompt")
    if not set(lacking) <= {"positive", "negative"} or len(sides := _sides(free, lacking, len(columns))) < len(lacking):
        return []
    chosen = dict(zip(lacking, sides, strict=True))
    clause = " and ".join(f"`{name}` is the {side} side" for side, name in chosen.items())
    rest = _texts({name: cells for name, cells in free.items() if name not in sides})
    if not rest or "prompt" in wanted.matches(columns):
        return [(clause, chosen)]
    return [(f"{clause}, and {more}", chosen | {**prompt}) for more, prompt in prompt_choices(columns, rest)]


def prompt_choices(columns: Columns, names: Sequence[str]) -> list[Choice]:
    """Suggest that two sides answer one of the named columns, and unless that holds questions, that they don't."""
    name = next((name for name in names if _asks(columns[name])), names[0])
    alone: list[Choice] = [] if _asks(columns[name]) else [("the sides stand alone", {"prompt": ""})]
    return [(f"the sides reply to `{name}`", {"prompt": name}), *alone]


def text_guess(free: Columns, role: str) -> list[Choice]:
    """Suggest the one column of texts, or else the one of questions."""
    texts = _texts(free) or _varied(free)
    names = texts if len(texts) == 1 else [name for name in texts if role == "prompt" and _asks(free[name])]
    return [(f"`{name}` holds the {role}s", {role: name}) for name in names[:3]]


def is_remark(heading: str, cells: Sequence[object]) -> bool:
    if heading == "source":  # It names where the rows came from, or else it holds each row's prompt.
        return len(set(map(str, cells))) <= max(1, len(cells) // 2)
    return bool(_REMARKS.fullmatch(heading))


def is_prose(cell: object) -> bool:
    if not isinstance(cell, str):
        return isinstance(cell, list | dict)
    # Some scripts put no spaces between words, but their sentences end in a mark too.
    return len(cell.split()) > 2 or cell.rstrip().endswith((*SENTENCE_MARKS, ":"))


def _sides(free: Columns, lacking: Sequence[str], column_count: int) -> list[str]:
    """Find the sides by their headings, or else as the only two columns of the same sort."""
    texts = _texts(free)
    named: dict[str, str] = {}
    for name in texts if len(texts) >= len(lacking) else _words(free):
        if (words := set(name.split("_"))) & (_NEGATIVE_WORDS | _POSITIVE_WORDS):
            named.setdefault("negative" if words & _NEGATIVE_WORDS else "positive", name)
    if set(lacking) <= named.keys():
        return [named[side] for side in lacking]
    if not texts and column_count == 2:
        texts = _varied(free)
    if not (len(texts) == len(lacking) == 2 and all(_asks(free[name]) for name in texts)):
        texts = [name for name in texts if not _asks(free[name])]
    if len(texts) != len(lacking):
        return []
    return texts[::-1] if named.get("negative") == texts[0] or named.get("positive") == texts[-1] else texts


def _words(free: Columns) -> list[str]:
    """List the columns that hold neither numbers, nor labels, nor what their heading says is metadata."""
    return [
        name
        for name, cells in free.items()
        if not (is_remark(name, cells) or (_METADATA.fullmatch(name) and not _mostly_end_in(cells, SENTENCE_MARKS)))
        if not all(isinstance(cell, Numeral | bool) or str(cell).lower() in ("true", "false") for cell in cells)
    ]


def _varied(free: Columns) -> list[str]:
    """List the columns of words that seldom repeat, as categories would."""
    return [name for name in _words(free) if 2 * len(set(map(str, free[name]))) > len(free[name])]


def _texts(free: Columns) -> list[str]:
    """List the columns that hold sentences or chats. One that says the same in each of many rows is a setting."""
    names = [name for name in _words(free) if 2 * sum(map(is_prose, free[name])) >= len(free[name])]
    return [name for name in names if len(free[name]) < 3 or len(set(map(str, free[name]))) > 1]


def _asks(cells: Sequence[object]) -> bool:
    return _mostly_end_in(cells, ("?", "？"))


def _mostly_end_in(cells: Sequence[object], marks: tuple[str, ...]) -> bool:
    return 2 * sum(str(cell).rstrip().endswith(marks) for cell in cells) > len(cells)


def _is_label(cells: Sequence[object]) -> bool:
    values = {str(cell).lower() for cell in cells}
    return len(cells) > 3 and len(values) == 2 and "train" not in values and not any(map(is_prose, cells))
