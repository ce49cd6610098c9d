"""Find the rows in a JSON or YAML document: a list by itself or beside metadata, or lists that are the columns."""

from collections.abc import Iterator
from itertools import zip_longest
from pathlib import Path
from typing import Any

from steertui.common import notices
from steertui.common.errors import UserError
from steertui.inputs import chats
from steertui.inputs.headings import WantedColumns

PAST_END = ...
"""The cell of a column whose list is shorter than the others."""


def holds_rows(document: object, wanted: WantedColumns) -> bool:
    """Tell a document that holds the rows from one that is itself a row, whose cells may be lists too."""
    if not isinstance(document, dict):
        return isinstance(document, list) and not _is_chat(document, wanted)
    lists = _lists(document, wanted)
    return bool(lists) and not wanted.is_header(document.keys() - lists.keys())


def is_batch(line: list[object], wanted: WantedColumns) -> bool:
    """Tell whether a list on one of many lines holds rows. Otherwise it is a row: a pair of texts, or a chat."""
    return all(isinstance(item, dict) for item in line) and not _is_chat(line, wanted)


def rows_in(path: Path, document: Any, wanted: WantedColumns) -> Iterator[tuple[str, object]]:
    rows = _rows(path, document if isinstance(document, dict) else {"": document}, wanted)
    return ((f"item {number}", row) for number, row in enumerate(rows, 1))


def _lists(document: dict[str, Any], wanted: WantedColumns) -> dict[str, list[Any]]:
    """Pick the lists that may be rows or columns. A chat, or a list of a user's turns, is one cell."""
    lists = {key: value for key, value in document.items() if isinstance(value, list)}
    return {key: value for key, value in lists.items() if wanted.name(key) != "turns" and not _is_chat(value, wanted)}


def _is_chat(items: list[Any], wanted: WantedColumns) -> bool:
    return bool(chats.messages_in(items)) and not wanted.is_header(items[0])


def _rows(path: Path, document: dict[str, Any], wanted: WantedColumns) -> list[Any]:
    lists = _lists(document, wanted)
    of_rows = {key.lower(): value for key, value in lists.items() if value and isinstance(value[0], dict)}
    columns = {key: value for key, value in lists.items() if key.lower() not in of_rows}
    if wanted.is_header(columns) and not any(wanted.is_header(rows[0]) for rows in of_rows.values()):
        return _zipped(columns, document, wanted)
    if len(of_rows) > 1 and wanted.split in of_rows:
        notices.show(f"{path} has the parts {', '.join(of_rows)}. This reads `{wanted.split}`.")
        return of_rows[wanted.split]
    if len(of_rows or lists) == 1:
        return next(iter((of_rows or lists).values()))
    if of_rows or not lists:
        raise UserError(f"{path}: expected one list, with an item for each row, and found {len(lists)}.")
    for rows in lists.values():  # One list may name the cells of another's rows, as `columns` does beside `data`.
        for names in lists.values():
            are_names = all(type(name) is str for name in names) and len(set(names)) == len(names)
            if are_names and rows and all(isinstance(row, list) and len(row) == len(names) for row in rows):
                return [dict(zip(names, row, strict=True)) for row in rows]
    return _zipped(columns, document, wanted)


def _zipped(columns: dict[str, list[Any]], document: dict[str, Any], wanted: WantedColumns) -> list[Any]:
    """Make rows of lists. A prompt or a system prompt that stands beside them goes with every row."""
    taken = wanted.taken(columns)
    if wanted.is_header(columns):  # Then a list of another length, such as one of tags, is no column.
        length = max(len(cells) for key, cells in columns.items() if wanted.name(key) in taken)
        columns = {key: cells for key, cells in columns.items() if wanted.name(key) in taken or len(cells) == length}
    settings = {key: value for key, value in document.items() if isinstance(value, str)}
    taken = wanted.taken([*columns, *settings])
    shared = {key: value for key, value in settings.items() if wanted.name(key) in taken - {"user", "input"}}
    rows = zip_longest(*columns.values(), fillvalue=PAST_END)
    return [
        shared
        | (cells[0] if len(cells) == 1 and isinstance(cells[0], dict) else dict(zip(columns, cells, strict=True)))
        for cells in rows
    ]
