"""Read the cells of an Excel workbook as the texts that they show."""

import itertools
import warnings
import zipfile
from dataclasses import dataclass
from datetime import date, time, timedelta
from pathlib import Path
from typing import Any

from steertui.common.errors import UserError, explain

MAX_BYTES = 20_000_000
"""Unpacked."""
MAX_CELLS = 200_000


@dataclass(frozen=True)
class Unclear:
    """A cell whose text can't be known, since the workbook keeps a value and Excel decides how to show it."""

    cell: str
    kind: str


Cells = list[str | Unclear]


def read_sheets(path: Path) -> dict[str, dict[int, Cells]]:
    """By the name of each visible sheet and by row number, the rows that hold anything."""
    import openpyxl

    try:
        with zipfile.ZipFile(path) as archive:
            if sum(it.file_size for it in archive.infolist()) > MAX_BYTES:
                raise UserError(f"{path} unpacks to more than the limit of {MAX_BYTES:,} bytes. Save its sheet as CSV.")
        with path.open("rb") as file, warnings.catch_warnings(action="ignore"):
            book = openpyxl.load_workbook(file, read_only=True, data_only=True)
            return {it.title: _rows(path, it) for it in book.worksheets if it.sheet_state == "visible"}
    except UserError:
        raise
    except OSError as error:
        raise UserError(f"Can't read {path}: {error.strerror or error}.") from None
    except Exception as error:  # The zip and each part in it fail in their own ways.
        raise UserError(f"{path} is damaged, has a password, or is no .xlsx file. {explain(error)}") from None


def _rows(path: Path, sheet: Any) -> dict[int, Cells]:
    sheet.reset_dimensions()  # Some programs write a wrong size.
    rows, count = {}, 0
    for number, row in enumerate(itertools.islice(sheet.iter_rows(), 2**20), 1):
        if (count := count + len(row)) > MAX_CELLS:
            raise UserError(f"{path} has more than the limit of {MAX_CELLS:,} cells in a sheet. Save it as CSV.")
        if any(it.value is not None for it in row):
            rows[number] = [_text(it) for it in row]
    return rows


def _text(cell: Any) -> str | Unclear:
    value = cell.value
    if cell.data_type == "e":
        return Unclear(cell.coordinate, f"the error {value}")
    if isinstance(value, date | time | timedelta):
        return Unclear(cell.coordinate, "a date or time")
    if type(value) in (int, float) and cell.number_format not in ("General", "@", "0" * (value == int(value))):
        return Unclear(cell.coordinate, "a formatted number")
    return "" if value is None else str(value).upper() if isinstance(value, bool) else str(value)
