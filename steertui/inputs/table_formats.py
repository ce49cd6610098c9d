"""Split a workbook, or a CSV, JSON, Parquet, YAML or text file, into rows. `tables` gives them their meaning."""

import csv
import io
import itertools
import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, TypeAlias

from steertui.common import notices
from steertui.common.errors import UserError, explain
from steertui.common.files import read_text
from steertui.inputs.headings import WantedColumns
from steertui.inputs.workbook import read_sheets
from steertui.inputs.yaml_file import read_tree

Items: TypeAlias = Iterator[tuple[str, object]]
"""Each row with its place in the file. A row is a dictionary of cells by heading, or a bare text."""

MAX_BYTES = 300_000_000
_SEPARATORS = ",;\t|"
_TITLE_ROWS = 20
_NOT_SPACE = re.compile(r"\S")
# Excel puts a cell in quotes if it holds a comma, a quote or a line break, even in a text file of one column.
_EXCEL_CELL_OR_LINE = re.compile(r'"((?:[^"]|"")*+)"\t*(?:\n|\Z)|([^\n]*)\n?')


def read_items(path: Path, wanted: WantedColumns) -> Items:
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
        return _list_items(path, read_tree(path), wanted)
    text = read_text(path, MAX_BYTES)
    if suffix in (".json", ".jsonl", ".ndjson"):
        return _json_items(path, text, wanted)
    if suffix in (".csv", ".tsv") or list(wanted.required) != ["prompt"] or _has_header(text, wanted):
        return _delimited_items(path, text, wanted)
    return _line_items(path, text)


def _has_header(text: str, wanted: WantedColumns) -> bool:
    """Say whether a text file of prompts is a table. Only three lines count, as a prompt may be the word "question"."""
    first_lines = itertools.islice(filter(str.strip, text.split("\n")), 3)
    headers = [line for line in first_lines if "<|" not in line]  # <|user|> is a template's mark, and no column.
    return any(wanted.is_header(_cells(line, separator)) for line in headers for separator in _SEPARATORS)


def _line_items(path: Path, text: str) -> Items:
    lines = [line for line in text.split("\n") if line.strip()]
    if 2 * sum("\t" in line.strip() for line in lines) > len(lines):
        raise UserError(f"{path} has tabs between columns, but no header row that says which is the `prompt`. Add one.")
    number = 1
    for match in _EXCEL_CELL_OR_LINE.finditer(text):
        quoted = match[1]
        quoted_by_excel = quoted is not None and re.search(r'[",;\t\n]', quoted)
        yield f"line {number}", quoted.replace('""', '"') if quoted_by_excel else match[0]
        number += match[0].count("\n")


def _list_items(path: Path, tree: Any, wanted: WantedColumns) -> Items:
    """Read a list by itself, or under a key beside any metadata, or several lists of texts that are the columns."""
    entries = tree.items() if isinstance(tree, dict) else [("", tree)]
    lists = {str(key).lower(): value for key, value in entries if isinstance(value, list)}
    of_rows = {key: value for key, value in lists.items() if value and isinstance(value[0], dict)}
    if len(lists) > 1 and not of_rows:
        rows = [dict(zip(lists, cells, strict=True)) for cells in itertools.zip_longest(*lists.values())]
    elif len(of_rows) > 1 and wanted.split in of_rows:
        notices.show(f"{path} has the parts {', '.join(of_rows)}. This reads `{wanted.split}`.")
        rows = of_rows[wanted.split]
    elif len(of_rows or lists) == 1:
        (rows,) = (of_rows or lists).values()
    else:
        raise UserError(f"{path}: expected one list, with an item for each row, and found {len(lists)}.")
    return ((f"item {number}", item) for number, item in enumerate(rows, 1))


def _wraps_rows(value: object, wanted: WantedColumns) -> bool:
    """Tell a document that holds the rows from one that is itself a row, whose cells may be lists too."""
    if not isinstance(value, dict):
        return False
    lists = [cell for cell in value.values() if isinstance(cell, list)]
    of_texts = [cell for cell in lists if all(isinstance(item, str) for item in cell)]
    return bool(lists) and (len(of_texts) == len(value) or len(value) == 1 or not wanted.is_header(list(value)))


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
    """Give a number or a date as the text that a CSV file would have."""
    return cell if cell is None or isinstance(cell, str | bool | list | dict) else str(cell)


def _json_items(path: Path, text: str, wanted: WantedColumns) -> Items:
    """Read JSON lines, or one document that holds the list. Numbers stay the text that was typed."""
    text = text.rstrip()
    decoder = json.JSONDecoder(parse_int=str, parse_float=str, parse_constant=str)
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
        if isinstance(value, list) or (is_whole_file and _wraps_rows(value, wanted)):
            yield from _list_items(path, value, wanted)
        else:
            yield f"line {line}", value
        line += text.count("\n", start, end)


def _workbook_items(path: Path, wanted: WantedColumns) -> Items:
    """Read the one sheet that has a header for the columns."""
    sheets, headers = read_sheets(path), {}
    first_row = ""
    for title, rows in sheets.items():
        top_rows = []
        for number, cells in itertools.islice(rows.items(), _TITLE_ROWS):
            top_rows.append((number, [cell if isinstance(cell, str) else "" for cell in cells]))
        if top_rows and not first_row:
            first_row = ", ".join(top_rows[0][1])
        if numbered_header := wanted.find_header(top_rows):
            headers[title] = numbered_header
    if not headers:
        raise _no_header(path, wanted, first_row)
    if len(headers) > 1:
        raise UserError(f"{path} has such a table on each of {', '.join(headers)}. Hide all sheets but one.")
    ((title, (header_row, header)),) = headers.items()
    headings = wanted.distinct(f"{path}, row {header_row}", header)
    for number, cells in sheets[title].items():
        if number > header_row:
            yield f"row {number}", dict(zip(headings, cells, strict=False))


def _no_header(path: Path, wanted: WantedColumns, first_row: str) -> UserError:
    names = " and ".join(f"`{name}`" for name in wanted.required)
    instead = ", or save a plain list of prompts as .txt" if list(wanted.required) == ["prompt"] else ""
    if path.suffix.lower() == ".txt" and "negative" in wanted.required:
        instead = ". Or, if these are the positive texts, give the file of negative ones with --negative"
    cells = max((_cells(first_row, separator) for separator in _SEPARATORS), key=len)
    headings = [wanted.name(cell) for cell in cells]
    advice = f"Add or rename one{instead}.{wanted.flag_advice(headings, wanted.lacking(headings))}"
    return UserError(f"{path} has no header row that names {names}. It begins with {first_row[:100]!r}. {advice}")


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
        raise _no_header(path, wanted, text.strip().partition("\n")[0])
    (above, separator), header = located_header
    headings = wanted.distinct(f"{path}, line {above + 1}", header)
    # With one column nothing is separated, so a comma needs no quotes.
    delimiter = separator if len(header) > 1 else "\x1f"
    reader = csv.reader(lines[above + 1 :], delimiter=delimiter, skipinitialspace=True, strict=True)
    start = above + 2
    try:
        for cells in reader:
            if any(cell.strip() for cell in cells[len(header) :]):
                advice = f"Put quotes around text that holds {separator!r}."
                raise UserError(f"{path}, line {start}: this row has more cells than the header. {advice}")
            yield f"line {start}", dict(zip(headings, cells, strict=False))
            start = above + 2 + reader.line_num
    except csv.Error as error:
        raise UserError(f'{path}, line {start}: {error}. Close each quote, and write a " inside one as "".') from None


def _cells(line: str, separator: str) -> list[str]:
    return next(csv.reader([line[:10_000]], delimiter=separator, skipinitialspace=True), [])
