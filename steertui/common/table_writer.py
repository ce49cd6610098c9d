"""Encode records as a table, in the format that a file's name asks for. Text stays text in each."""

import csv
import io
import json
import math
from collections.abc import Mapping, Sequence
from pathlib import Path

from steertui.common.errors import UserError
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
    columns = list(dict.fromkeys(column for record in records for column in record))
    rows = [{column: _finite(record.get(column)) for column in columns} for record in records]
    if suffix == ".json":
        return (json.dumps(rows, indent=1) + "\n").encode()
    if suffix == ".jsonl":
        return "".join(json.dumps(row) + "\n" for row in rows).encode()
    if suffix == ".parquet":
        import pyarrow
        from pyarrow import parquet

        parquet.write_table(pyarrow.Table.from_pylist(rows), data := io.BytesIO())
        return data.getvalue()
    writer = csv.writer(text := io.StringIO(), delimiter="," if suffix == ".csv" else "\t")
    for cells in (columns, *(row.values() for row in rows)):
        writer.writerow([as_cell(cell) if isinstance(cell, str) else cell for cell in cells])
    return text.getvalue().encode("utf-8-sig")  # Excel reads it as UTF-8 only after a byte order mark.


def _finite(cell: object) -> object:
    return None if isinstance(cell, float) and not math.isfinite(cell) else cell
