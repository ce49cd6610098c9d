"""Read the prompt sets and contrast pairs that users keep in a workbook, CSV, YAML, JSON lines or plain text."""

import csv
import io
import itertools
import json
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from steertui.errors import UserError
from steertui.files import read_text
from steertui.workbook import Unclear, read_sheets
from steertui.yamlfile import MAX_BYTES, plain_key, read_tree

Row = dict[str, str]
"""Cells by column name, in lower case."""

SUFFIXES = (".csv", ".tsv", ".txt", ".json", ".jsonl", ".ndjson", ".xlsx")
MAX_ROWS = 5000

_SEPARATORS = ",;\t|"
_TITLE_ROWS = 20
_AS_JSON = {"label": bool, "messages": list}
_TEXT = {"parse_int": str, "parse_float": str, "parse_constant": str}


def read_rows(path: Path, columns: Sequence[str], optional: Sequence[str] = ()) -> list[Row]:
    """Rows that have all of `columns`, and each `optional` column either all or none. Empty rows are skipped."""
    suffix = path.suffix.lower()
    if suffix in (".xls", ".xlsb", ".xlsm", ".ods", ".numbers"):
        raise UserError(f"{path} is a kind of workbook that steertui can't read. Save it as .xlsx, or as CSV UTF-8.")
    if suffix == ".xlsx":
        items = _sheet(path, columns, optional)
    elif suffix in (".yaml", ".yml"):
        items = _listed(path, read_tree(path))
    elif suffix in (".json", ".jsonl", ".ndjson"):
        items = _json(path, read_text(path, MAX_BYTES))
    elif suffix in (".csv", ".tsv") or len(columns) > 1 or "label" in columns:
        items = _delimited(path, read_text(path, MAX_BYTES), columns, optional)
    else:
        items = ((f"line {number}", line) for number, line in enumerate(read_text(path, MAX_BYTES).split("\n"), 1))
    return checked_rows(str(path), items, columns, optional)


def checked_rows(
    source: str, items: Iterator[tuple[str, object]], columns: Sequence[str], optional: Sequence[str] = ()
) -> list[Row]:
    """`items` holds each row with its place. A row that is only a text fills the first column."""
    rows: dict[str, Row] = {}
    for place, item in items:
        cells = item if isinstance(item, dict) else {columns[0]: item}
        named = {_name(key, [*columns, *optional]): it for key, it in cells.items()}
        # A label may be JSON's true or false, and a chat is a list.
        named |= {key: json.dumps(it) for key, it in named.items() if type(it) is _AS_JSON.get(key)}
        row = {key: it.strip() for key, it in named.items() if isinstance(it, str)}
        if any(row.values()) or any(it for it in cells.values() if not isinstance(it, str)):
            rows[place] = row
        if len(rows) > MAX_ROWS:
            raise UserError(f"{source} has more than the limit of {MAX_ROWS:,} rows.")
    if not rows:
        raise UserError(f"{source} holds no {'prompts' if list(columns) == ['prompt'] else 'rows'}.")
    needed = [*columns, *(name for name in optional if any(row.get(name) for row in rows.values()))]
    for place, row in rows.items():
        if lacking := [name for name in needed if not row.get(name)]:
            raise UserError(f"{source}, {place}: there is no text for `{lacking[0]}`.")
        if re.search("[\ud800-\udfff]", "".join(row.values())):
            raise UserError(f"{source}, {place}: an escape such as \\ud83d stands for only half a character.")
    return list(rows.values())


def _name(typed: str, known: Sequence[str]) -> str:
    key = plain_key(typed)
    return next((name for spelt in (key, key.removesuffix("s")) for name in known if plain_key(name) == spelt), key)


def _listed(path: Path, tree: Any) -> Iterator[tuple[str, object]]:
    """A list, by itself or as the only one under a key such as `prompts`."""
    lists = [it for it in (tree.values() if isinstance(tree, dict) else [tree]) if isinstance(it, list)]
    if len(lists) != 1:
        raise UserError(f"{path}: expected one list, with an item for each row, and found {len(lists)}.")
    return ((f"item {number}", item) for number, item in enumerate(lists[0], 1))


def _json(path: Path, text: str) -> Iterator[tuple[str, object]]:
    """JSON lines, or one document that holds the list. Numbers stay the text that was typed."""
    decoder, at, line = json.JSONDecoder(**_TEXT), 0, 1  # type: ignore[arg-type]
    text = text.rstrip()
    while at < len(text):
        if text[at].isspace():
            at, line = at + 1, line + (text[at] == "\n")
            continue
        try:
            value, end = decoder.raw_decode(text, at)
        except json.JSONDecodeError as error:
            raise UserError(f"{path}, line {error.lineno}: {error.msg}. Write one JSON value on each line.") from None
        except RecursionError:
            raise UserError(f"{path} is nested too deeply.") from None
        wraps = isinstance(value, dict) and len(value) == 1 and isinstance(next(iter(value.values())), list)
        yield from _listed(path, value) if wraps or isinstance(value, list) else [(f"line {line}", value)]
        at, line = end, line + text.count("\n", at, end)


def _sheet(path: Path, columns: Sequence[str], optional: Sequence[str]) -> Iterator[tuple[str, object]]:
    """The one sheet that has a header for the columns."""
    known, sheets, headers = [*columns, *optional], read_sheets(path), {}
    for title, rows in sheets.items():
        for number, cells in itertools.islice(rows.items(), _TITLE_ROWS):
            if set(columns) <= set(header := [_name(it, known) if isinstance(it, str) else "" for it in cells]):
                headers[title] = number, header
                break
    if not headers:
        raise _no_header(path, columns)
    if len(headers) > 1:
        raise UserError(f"{path} has such a table on each of {', '.join(headers)}. Hide all sheets but one.")
    ((title, (top, header)),) = headers.items()
    _check_header(f"{path}, row {top}", header, known)
    for number, cells in (it for it in sheets[title].items() if it[0] > top):
        row = {name: it for name, it in zip(header, cells, strict=False) if name in known or isinstance(it, str)}
        if unclear := next((it for it in row.values() if isinstance(it, Unclear)), None):
            raise UserError(f"{path}, cell {unclear.cell} holds {unclear.kind}. Type it as text, after a '.")
        yield f"row {number}", row


def _no_header(path: Path, columns: Sequence[str]) -> UserError:
    return UserError(
        f"{path} has no header row that names {' and '.join(f'`{it}`' for it in columns)}. Add one"
        + (", or save a plain list of prompts as .txt." if list(columns) == ["prompt"] else ".")
    )


def _check_header(place: str, header: Sequence[str], known: Sequence[str]) -> None:
    if twice := [name for name in known if header.count(name) > 1]:
        raise UserError(f"{place}: two columns are called `{twice[0]}`.")


def _delimited(path: Path, text: str, columns: Sequence[str], optional: Sequence[str]) -> Iterator[tuple[str, object]]:
    """The header is the first row that names the columns. It decides the separator, and what is above it goes."""
    lines = io.StringIO(text).readlines()
    for above in range(min(len(lines), _TITLE_ROWS)):
        line = lines[above]
        splits = {it: [_name(cell, [*columns, *optional]) for cell in _cells(line, it)] for it in _SEPARATORS}
        separator = max(splits, key=lambda it: (set(columns) <= set(splits[it]), len(splits[it])))
        if set(columns) <= set(header := splits[separator]):
            break
    else:
        if not text.strip():
            return
        raise _no_header(path, columns)
    _check_header(f"{path}, line {above + 1}", header, [*columns, *optional])
    # With one column nothing is separated, so a comma needs no quotes.
    reader = csv.reader(
        lines[above + 1 :], delimiter=separator if len(header) > 1 else "\x1f", skipinitialspace=True, strict=True
    )
    start = above + 2
    try:
        for cells in reader:
            if any(it.strip() for it in cells[len(header) :]):
                raise UserError(
                    f"{path}, line {start}: this row has more cells than the header. "
                    f"Put quotes around text that holds {separator!r}."
                )
            yield f"line {start}", dict(zip(header, cells, strict=False))
            start = above + 2 + reader.line_num
    except csv.Error as error:
        raise UserError(f'{path}, line {start}: {error}. Close each quote, and write a " inside one as "".') from None


def _cells(line: str, separator: str) -> list[str]:
    return next(csv.reader([line[:10_000]], delimiter=separator, skipinitialspace=True), [])
