"""Split a workbook, or a CSV, JSON, Parquet, YAML or text file, into rows. `tables` gives them their meaning."""

import base64
import csv
import functools
import io
import itertools
import json
import re
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from decimal import Decimal
from pathlib import Path
from typing import TypeAlias

from steertui.common.errors import UserError, explain
from steertui.common.files import read_text
from steertui.common.numeral import Numeral, numeral_or_text
from steertui.inputs import column_guesses, json_layouts
from steertui.inputs.column_choices import UnclearColumnsError
from steertui.inputs.headings import WantedColumns
from steertui.inputs.workbook import Unclear, read_sheets
from steertui.inputs.yaml_file import read_tree
from steertui.inputs.yaml_traps import SENTENCE_MARKS

Items: TypeAlias = Iterable[tuple[str, object]]
"""Each row with its place in the file. A row is a dictionary of cells by heading, or a bare text or list."""

MAX_BYTES = 300_000_000
_SEPARATORS = ",;\t|"
_TITLE_ROWS = 20
_NOT_SPACE = re.compile(r"\S")
_HEADING = re.compile(r"(?:[^\W\d][\w,()/%&'.-]*(?: [\w,()/%&'-]+){0,3}(?<!\.)|#)?")
# Excel puts a cell in quotes if it holds a comma, a quote or a line break, even in a text file of one column. A cell
# of several lines is known by its row's end, which has a tab or a carriage return, as the lines inside it don't.
_EXCEL_CELL_OR_LINE = re.compile(
    r'(?:"((?:[^"\r]|"")*+)"(?:\t*\r\n|\t+\n)|"((?:[^"\r\n]|"")*+)"\t*(?:\r|\n|\Z))|([^\r\n]*)(?:\r\n?|\n)?'
)


@dataclass(frozen=True)
class Source:
    """A table that can be read more than once, with other columns in mind."""

    name: str
    items: Callable[[WantedColumns], Items]


def rows_source(name: str, rows: Items) -> Source:
    kept = list(rows)
    return Source(name, lambda wanted: kept)


def file_source(path: Path) -> Source:
    text = functools.cache(lambda: read_text(path, MAX_BYTES, newline=""))  # A pipe can be read only once.
    return Source(str(path), functools.partial(_file_items, path, text))


def _file_items(path: Path, exact_text: Callable[[], str], wanted: WantedColumns) -> Items:
    suffix = path.suffix.lower()
    if suffix in (".xls", ".xlsb", ".xlsm", ".ods", ".numbers"):
        raise UserError(f"{path} is a kind of workbook that steertui can't read. Save it as .xlsx, or as CSV UTF-8.")
    if suffix in (".arrow", ".feather"):
        raise UserError(f"steertui can't read {suffix} files such as {path}. Save it as Parquet, CSV or JSON lines.")
    if suffix == ".parquet":
        return _parquet_items(path)
    if suffix == ".xlsx":
        return _workbook_items(path, wanted)
    if suffix in (".yaml", ".yml"):
        return ((place, _with_numerals(row)) for place, row in json_layouts.rows_in(path, read_tree(path), wanted))
    text = exact_text().replace("\r\n", "\n").replace("\r", "\n")
    if suffix in (".json", ".jsonl", ".ndjson"):
        return _json_items(path, text, wanted)
    lines = [line for line in text.split("\n") if line.strip()]
    if suffix in (".csv", ".tsv") or list(wanted.required) != ["prompt"] or _has_header(lines, wanted):
        return _delimited_items(path, text, wanted)
    if 2 * sum("\t" in line.strip() for line in lines) > len(lines):
        raise UserError(f"{path} has tabs between columns, but no header row that says which is the `prompt`. Add one.")
    return _line_items(exact_text(), wanted)


def _has_header(lines: Sequence[str], wanted: WantedColumns) -> bool:
    """Tell whether a text file of prompts is a table. A prompt may well begin with "Question," or be that one word."""
    for at, line in enumerate(lines[:3]):
        is_after_sentence = any(above.rstrip().endswith(SENTENCE_MARKS) for above in lines[:at])
        for separator in _SEPARATORS:
            cells, below = _cells(line, separator), lines[at + 1 : at + _TITLE_ROWS]
            if len(cells) == 1:
                is_prompt = is_after_sentence
            elif f"{separator} " in line:
                have_cells = 2 * sum(separator in row for row in below) >= max(1, len(below))
                is_prompt = any(map(column_guesses.is_prose, cells)) or not have_cells
            else:  # <|user|> is a template's mark, and no column.
                is_prompt = "<|" in line or (separator != "\t" and line.rstrip().endswith(SENTENCE_MARKS))
            if wanted.is_header(cells) and not is_prompt:
                return True
    return False


def _line_items(text: str, wanted: WantedColumns) -> Items:
    number = 1
    for match in _EXCEL_CELL_OR_LINE.finditer(text):
        quoted = match[1] or match[2] or ""
        if re.search(r'[",;\t\n]', quoted):
            yield f"line {number}", quoted.replace('""', '"')
        else:
            yield f"line {number}", _unpadded(match[0].rstrip("\t\r\n"), wanted)
        number += 1 + quoted.count("\n")


def _unpadded(cell: str, wanted: WantedColumns) -> str:
    return cell if wanted.raw or "\n" in cell or isinstance(cell, Numeral) else cell.strip()


def _with_numerals(row: object) -> object:
    if not isinstance(row, dict):
        return row
    return {name: numeral_or_text(cell) if isinstance(cell, str) else cell for name, cell in row.items()}


def _parquet_items(path: Path) -> Items:
    import pyarrow
    from pyarrow import parquet

    try:
        with path.open("rb") as file:
            table = parquet.ParquetFile(file)
            unpacked = 0
            batches = table.iter_batches(batch_size=1024)
            for number, batch in enumerate(batches):
                if (unpacked := unpacked + batch.nbytes) > MAX_BYTES:
                    raise UserError(f"{path} unpacks to more than the limit of {MAX_BYTES:,} bytes.")
                for offset, row in enumerate(batch.to_pylist(), 1):
                    yield f"row {1024 * number + offset}", {name: _typed(cell) for name, cell in row.items()}
    except (pyarrow.ArrowException, ValueError, OverflowError) as error:
        raise UserError(f"{path} is cut short or damaged, or is no Parquet file. {explain(error)}") from None
    except OSError as error:
        raise UserError(f"Can't read {path}: {error.strerror or error}.") from None


def _typed(cell: object) -> object:
    """Turn a cell of Parquet into what JSON would hold."""
    if isinstance(cell, list | tuple):
        return [_typed(item) for item in cell]
    if isinstance(cell, dict):
        return {key: _typed(item) for key, item in cell.items()}
    if isinstance(cell, bytes):
        try:
            return cell.decode()
        except UnicodeDecodeError:
            return Unclear("a cell holds bytes that are not UTF-8 text.", base64.b64encode(cell).decode())
    if cell is None or isinstance(cell, str | bool):
        return cell
    return Numeral(cell) if isinstance(cell, int | float | Decimal) else str(cell)


def _json_items(path: Path, text: str, wanted: WantedColumns) -> Items:
    """Read JSON lines, or one document that holds the list. Numbers stay the text that was typed."""
    text = text.rstrip()
    decoder = json.JSONDecoder(parse_int=Numeral, parse_float=Numeral, parse_constant=Numeral)
    end, line = 0, 1
    while next_value := _NOT_SPACE.search(text, end):
        start = next_value.start()
        line += text.count("\n", end, start)
        try:
            value, end = decoder.raw_decode(text, start)
        except json.JSONDecodeError as error:
            raise UserError(f"{path}, line {error.lineno}: {error.msg}. Write one JSON value on each line.") from None
        except RecursionError:
            raise UserError(f"{path} is nested too deeply.") from None
        is_whole_file = end == len(text) and not text[:start].strip()
        if is_whole_file and json_layouts.holds_rows(value, wanted):
            yield from json_layouts.rows_in(path, value, wanted)
        elif isinstance(value, list) and json_layouts.is_batch(value, wanted):
            yield from ((f"line {line}, {place}", row) for place, row in json_layouts.rows_in(path, value, wanted))
        else:
            yield f"line {line}", value
        line += text.count("\n", start, end)


def _workbook_items(path: Path, wanted: WantedColumns) -> Items:
    """Read the one sheet that has a header for the columns."""
    sheets, headers = read_sheets(path), {}
    first_rows: list[list[str]] = []
    for title, rows in sheets.items():
        top_rows = []
        for number, cells in itertools.islice(rows.items(), _TITLE_ROWS):
            top_rows.append((number, [cell if isinstance(cell, str) else "" for cell in cells]))
        first_rows = first_rows or [cells for _, cells in top_rows]
        if numbered_header := wanted.find_header(top_rows):
            headers[title] = numbered_header
    if not headers:
        raise _no_header(path, wanted, ", ".join(first_rows[0] if first_rows else ()), first_rows)
    if len(headers) > 1:
        raise UserError(f"{path} has such a table on each of {', '.join(headers)}. Hide all sheets but one.")
    ((title, (header_row, header)),) = headers.items()
    headings = wanted.distinct(f"{path}, row {header_row}", header)
    for number, cells in sheets[title].items():
        if number > header_row:
            unpadded = [_unpadded(cell, wanted) if isinstance(cell, str) else cell for cell in cells]
            yield f"row {number}", dict(zip(headings, unpadded, strict=False))


def _no_header(path: Path, wanted: WantedColumns, first_row: str, rows: Sequence[Sequence[str]]) -> UserError:
    """Refuse a table. For a guess at its columns, the header is the first of its top rows that is the fullest."""
    names = " and ".join(f"`{name}`" for name in wanted.required)
    instead = ", or save a plain list of prompts as .txt" if list(wanted.required) == ["prompt"] else ""
    if path.suffix.lower() == ".txt" and "negative" in wanted.required:
        instead = ". Or, if these are the positive texts, give the file of negative ones with --negative"
    header = max(rows, key=lambda cells: sum(map(bool, cells)), default=())
    columns: dict[str, list[object]] = {}
    for cells in rows[rows.index(header) + 1 :] if rows else ():
        for name, cell in zip(map(wanted.name, header), cells, strict=False):
            if name and cell.strip():
                columns.setdefault(name, []).append(numeral_or_text(cell.strip()))
    is_list = path.suffix.lower() == ".txt" and "\t" not in first_row
    is_data = is_list or not all(_HEADING.fullmatch(cell.strip()) for cell in header)
    return UnclearColumnsError(
        f"{path} has no header row that names {names}. It begins with {first_row[:100]!r}. Add or rename one{instead}.",
        [] if is_data else column_guesses.guesses(columns, wanted),
        wanted.lacking(header),
    )


def _delimited_items(path: Path, text: str, wanted: WantedColumns) -> Items:
    """Read the rows below the header, which is the first row that names the columns, and decides the separator."""
    if not text.strip():
        return
    lines = io.StringIO(text).readlines()
    candidates = []
    for above, line in enumerate(lines[:_TITLE_ROWS]):
        splits = [((above, separator), _cells(line, separator)) for separator in _SEPARATORS]
        candidates += sorted(splits, key=lambda split: -len(split[1]))
    if not (located_header := wanted.find_header(candidates)):
        separator = max(_SEPARATORS, key=lambda it: sum(len(_cells(line, it)) > 1 for line in lines[:_TITLE_ROWS]))
        top_rows: list[list[str]] = []
        with suppress(csv.Error):
            top_rows += itertools.islice(csv.reader(lines, delimiter=separator, skipinitialspace=True), 1000)
        raise _no_header(path, wanted, text.strip().partition("\n")[0], top_rows)
    (above, separator), header = located_header
    headings = wanted.distinct(f"{path}, line {above + 1}", header)
    # With one column nothing is separated, so a comma needs no quotes.
    delimiter = separator if len(header) > 1 else "\x1f"
    is_padded = not wanted.raw or f"{delimiter} " in lines[above]
    reader = csv.reader(lines[above + 1 :], delimiter=delimiter, skipinitialspace=is_padded, strict=True)
    start = above + 2
    try:
        for cells in reader:
            if any(cell.strip() for cell in cells[len(header) :]):
                advice = f"Put quotes around text that holds {separator!r}."
                raise UserError(f"{path}, line {start}: this row has more cells than the header. {advice}")
            written = "".join(lines[start - 1 : above + 1 + reader.line_num])
            cells = [
                cell if '"{}"'.format(cell.replace('"', '""')) in written else _unpadded(cell, wanted) for cell in cells
            ]
            yield f"line {start}", dict(zip(headings, map(numeral_or_text, cells), strict=False))
            start = above + 2 + reader.line_num
    except csv.Error as error:
        raise UserError(f'{path}, line {start}: {error}. Close each quote, and write a " inside one as "".') from None


def _cells(line: str, separator: str) -> list[str]:
    return next(csv.reader([line[:10_000]], delimiter=separator, skipinitialspace=True), [])
