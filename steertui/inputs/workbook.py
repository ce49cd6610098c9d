"""Read the cells of an Excel workbook as the texts that they show."""

import itertools
import warnings
import zipfile
from dataclasses import dataclass
from datetime import date, time, timedelta
from pathlib import Path
from typing import Any

from steertui.common.errors import UserError, explain
from steertui.common.numeral import Numeral

MAX_BYTES = 100_000_000  # Of the workbook once it is unpacked.
MAX_CELLS = 1_000_000


@dataclass(frozen=True)
class Unclear:
    """A cell that can't be read as text. A workbook keeps a date's value, say, and Excel decides how to show it."""

    problem: str
    value: str
    """What a table that only passes the cell on holds in its place. Without that, the cell counts as lacking."""


Cells = list[str | Unclear]


def read_sheets(path: Path) -> dict[str, dict[int, Cells]]:
    """Read the rows that hold anything, by the name of each visible sheet and by row number."""
    import openpyxl

    try:
        with zipfile.ZipFile(path) as archive:
            if sum(member.file_size for member in archive.infolist()) > MAX_BYTES:
                raise UserError(f"{path} unpacks to more than the limit of {MAX_BYTES:,} bytes. Save its sheet as CSV.")
        with path.open("rb") as file, warnings.catch_warnings(action="ignore"):
            book = openpyxl.load_workbook(file, read_only=True, data_only=True)
            return {sheet.title: _rows(path, sheet) for sheet in book.worksheets if sheet.sheet_state == "visible"}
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
        if any(cell.value is not None for cell in row):
            rows[number] = [_text(cell) for cell in row]
    return rows


def _text(cell: Any) -> str | Unclear:
    value = cell.value

    def unclear(kind: str, kept: str) -> Unclear:
        return Unclear(f"cell {cell.coordinate} holds {kind}. Type it as text, after a '.", kept)

    if cell.data_type == "e":
        return unclear(f"the error {value}", str(value))
    if isinstance(value, date | time | timedelta):
        return unclear("a date or time", str(value))
    if type(value) in (int, float):
        is_plain = cell.number_format in ("General", "@", "0" if value == int(value) else "")
        return Numeral(value) if is_plain else unclear("a formatted number", Numeral(value))
    if isinstance(value, bool):
        return str(value).upper()
    return "" if value is None else str(value)
