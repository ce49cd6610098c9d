"""Encode records as a table, in the format that a file's name asks for. Text stays text, and a number a number."""

import csv
import io
import json
import math
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from steertui.common.errors import UserError
from steertui.common.numeral import Numeral
from steertui.common.text import as_cell

Record = Mapping[str, object]
_SUFFIXES = (".csv", ".tsv", ".json", ".jsonl", ".parquet")


def check(path: Path, *inputs: Path) -> None:
    """Refuse a name that can't take a table, before any work is done."""
    if path.suffix.lower() not in _SUFFIXES:
        raise UserError(f"Can't tell the format from {path.name!r}. End the name in one of {', '.join(_SUFFIXES)}.")
    if path.is_dir():
        raise UserError(f"{path} is a folder. Name a file.")
    if path.exists() and any(path.samefile(other) for other in inputs if other.exists()):
        raise UserError(f"{path} is the file that is being read. Name another.")


def encode(path: Path, records: Sequence[Record]) -> bytes:
    """The columns come in the order in which the records first have them."""
    suffix = path.suffix.lower()
    names = dict.fromkeys(name for record in records for name in record)
    columns = {name: [_finite(record.get(name)) for record in records] for name in names}
    if suffix in (".csv", ".tsv"):
        writer = csv.writer(text := io.StringIO(), delimiter="," if suffix == ".csv" else "\t")
        writer.writerows(map(_spreadsheet_cell, row) for row in (names, *zip(*columns.values(), strict=True)))
        return text.getvalue().encode("utf-8-sig")  # Excel reads it as UTF-8 only after a byte order mark.
    columns = {name: _with_numbers(cells) for name, cells in columns.items()}
    if suffix == ".parquet":
        return _parquet({name: _arrow_column(cells) for name, cells in columns.items()})
    rows = [dict(zip(names, cells, strict=True)) for cells in zip(*columns.values(), strict=True)]
    if suffix == ".json":
        return (json.dumps(rows, indent=1) + "\n").encode()
    return "".join(json.dumps(row) + "\n" for row in rows).encode()


def _finite(cell: object) -> object:
    is_nan = cell.is_nan if isinstance(cell, Numeral) else isinstance(cell, float) and not math.isfinite(cell)
    return None if is_nan else cell


def _spreadsheet_cell(cell: object) -> object:
    if isinstance(cell, list | dict):
        cell = json.dumps(cell, ensure_ascii=False)
    return as_cell(cell) if isinstance(cell, str) and not isinstance(cell, Numeral) else cell


def _with_numbers(cells: list[object]) -> list[object]:
    """Turn a column's numerals into numbers, unless it holds text too, as one of 007 and 123 does."""
    values = [cell.value if isinstance(cell, Numeral) else cell for cell in cells]
    if any(isinstance(value, str) and value for value in values):
        return [str(cell) if isinstance(cell, Numeral) else cell for cell in cells]
    has_numerals = any(isinstance(cell, Numeral) for cell in cells)
    return [None if has_numerals and value == "" else value for value in values]


def _arrow_column(cells: list[object]) -> Any:
    """Make a column of one type. One that no type of Parquet's fits holds JSON."""
    import pyarrow

    with suppress(pyarrow.ArrowException, ValueError, OverflowError):
        _parquet({"column": (column := pyarrow.array(cells))})
        return column
    return [cell if cell is None or isinstance(cell, str) else json.dumps(cell) for cell in cells]


def _parquet(columns: Mapping[str, Any]) -> bytes:
    import pyarrow
    from pyarrow import parquet

    parquet.write_table(pyarrow.table(columns), data := io.BytesIO())
    return data.getvalue()
