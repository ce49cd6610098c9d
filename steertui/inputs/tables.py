"""Read the prompt sets, contrast pairs and labelled texts that users keep in tables, and say how each was read."""

import json
import random
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from steertui.common import notices
from steertui.common.errors import UserError
from steertui.common.numeral import Numeral
from steertui.common.text import counted, one_line
from steertui.inputs import chats, column_guesses
from steertui.inputs.column_choices import UnclearColumnsError
from steertui.inputs.headings import WantedColumns
from steertui.inputs.json_layouts import PAST_END
from steertui.inputs.table_formats import Items, Source, file_source
from steertui.inputs.workbook import Unclear

Row = dict[str, str]
"""Cells by column name, in lower case."""

SUFFIXES = (".csv", ".tsv", ".txt", ".json", ".jsonl", ".ndjson", ".xlsx", ".parquet")
MAX_ROWS = 200_000

_MAY_BE_BLANK = ("system", "history", "negative_context")
_MOST_INCOMPLETE = 0.02
"""A large file is read without its rows that lack a text, if they are at most this fraction of it."""
_AS_JSON = {"label": bool, "history": list, "negative_context": dict}
"""A label may be JSON's true or false, and earlier turns are a list."""
_PROMPT_PARTS = (
    *("context", "passage", "history", "input", "instruction", "choices", "options"),
    *("persona", "system", "system_prompt"),
)
_KIND_NAMES: dict[type, str] = {list: "a list", dict: "keys with values"}
_SHOWN_CHARACTERS = 60


@dataclass(frozen=True)
class Table:
    source: str
    rows: list[Row]
    """Each row holds the wanted columns, and the text of every other column under its own heading."""
    columns: Mapping[str, Sequence[str]]
    """The headings that each wanted column was read from, if it has any text."""
    unused: Mapping[str, Sequence[object]]
    """The cells of the other columns, without the empty ones."""
    items: Sequence[tuple[str, Mapping[str, object]]] = ()
    """Each row's place, and its cells just as the file has them."""
    name_of: Callable[[str], str] = str
    """This spells a heading of the file as `columns` and `unused` do."""

    def sampled(self, most: int | None) -> "Table":
        """Keep a seeded sample of the rows, and say so. The file's order doesn't change which they are."""
        if most is None or len(self.rows) <= most:
            return self
        by_content = sorted(
            range(len(self.rows)), key=lambda index: [self.rows[index].get(name, "") for name in self.columns]
        )
        kept = sorted(random.Random(0).sample(by_content, most))
        notices.show(
            f"{self.source} has {len(self.rows):,} rows. This takes a seeded sample of {most:,}. "
            "--sample all takes every row, and --sample N another number."
        )
        items = [self.items[index] for index in kept if self.items]
        return replace(self, rows=[self.rows[index] for index in kept], items=items)

    def as_written(self, column: str, cells: Mapping[str, object]) -> object:
        """Find a column's cell among an item's, with its outer white space. A blank one is an empty text."""
        named = {self.name_of(heading): cell for heading, cell in cells.items() if not is_empty(cell)}
        parts = [named[name] for name in self.columns.get(column, ()) if name in named]
        return parts[0] if len(parts) == 1 else "\n\n".join(map(str, parts))

    def unused_text(self) -> list[str]:
        """List the unused columns that hold sentences or chats, unless their heading says that those are remarks."""
        return [
            heading
            for heading, cells in self.unused.items()
            if not column_guesses.is_remark(heading, cells)
            and 2 * sum(map(column_guesses.is_prose, cells)) >= len(self.rows)
        ]

    def describe(self, read_as: str, example: Mapping[str, str], others: str = "Not used") -> None:
        """Say how the table was read. `example` is its first row as the command will use it."""
        columns = [
            f"`{column}`" if list(headings) == [column] else f"`{'` with `'.join(headings)}` as the {column}"
            for column, headings in self.columns.items()
        ]
        unused = f" {others}: `{'`, `'.join(list(self.unused)[:12])}`." if self.unused else ""
        cells = ", ".join(f"{name} {_excerpt(text)!r}" for name, text in example.items() if text)
        notices.show(
            f"Read {self.source}: {counted(len(self.rows), 'row')}, from {', '.join(columns)}.{unused} {read_as}\n"
            f"  For example: {cells}"
        )


def parse_sample(typed: str | int | None, default: int | None) -> int | None:
    """Read `--sample`. None stands for all rows."""
    text = str(typed).strip().lower().replace(",", "").replace("_", "")
    if typed is None or text == "all":
        return default if typed is None else None
    if not re.fullmatch(r"0*[1-9][0-9]{0,8}", text):
        raise UserError(f"--sample is a number of rows, or all, not {typed!r}.")
    return int(text)


def read_table(path: Path, required: Sequence[str]) -> Table:
    return read(file_source(path), WantedColumns(required))


def read(source: Source, wanted: WantedColumns) -> Table:
    """Read the non-empty rows. Each has text in every required column, and in every optional one that any row has."""
    return table_of(source.name, source.items(wanted), wanted)


def table_of(source: str, items: Items, wanted: WantedColumns) -> Table:
    """Make a table from rows of cells. A row that is only a text fills the first column."""
    by_place: dict[str, dict[str, object]] = {}
    given: dict[str, Mapping[str, object]] = {}
    for place, item in items:
        if isinstance(item, list) and wanted.required[0] not in wanted.nested:
            item = {f"column_{number}": cell for number, cell in enumerate(item, 1)}
        cells = item if isinstance(item, dict) else {wanted.required[0]: item}
        if filled := {wanted.name(heading): cell for heading, cell in cells.items() if not is_empty(cell)}:
            by_place[place], given[place] = filled, cells
        if len(by_place) > MAX_ROWS:
            raise UserError(f"{source} has more than the limit of {MAX_ROWS:,} rows.")
    if not by_place:
        raise UserError(f"{source} holds no {'prompts' if list(wanted.required) == ['prompt'] else 'rows'}.")

    by_heading: dict[str, list[object]] = {}
    for cells in by_place.values():
        for heading, cell in cells.items():
            by_heading.setdefault(heading, []).append(cell)
    if lacking := wanted.lacking(by_heading):
        listed = "`, `".join(heading[:40] for heading in list(by_heading)[:12])
        missing = (wanted.chosen or {}).get(lacking[0]) or lacking[0]
        raise UnclearColumnsError(
            f"{source}, {next(iter(by_place))}: there is no text for `{missing}`. The columns are `{listed}`. "
            f"Call one `{lacking[0]}`.",
            column_guesses.guesses(by_heading, wanted),
            lacking,
        )
    columns = wanted.resolve(source, by_heading)
    used = {heading for headings in columns.values() for heading in headings}
    unused = {heading: cells for heading, cells in by_heading.items() if heading not in used}
    needed = [headings for column, headings in columns.items() if column not in _MAY_BE_BLANK]
    incomplete = [place for place, cells in by_place.items() if any(_lacks(cells, any_of) for any_of in needed)]
    if 0 < len(incomplete) <= _MOST_INCOMPLETE * len(by_place):
        notices.show(
            f"{source}: left out {counted(len(incomplete), 'row')} with an empty cell, first at {incomplete[0]}."
        )
        for place in incomplete:
            del by_place[place]
    # Two lists of texts are sets, which need not be as long as each other.
    are_sets = list(columns) == ["positive", "negative"]
    rows = []
    for place, cells in by_place.items():
        ended = [wanted.name(heading) for heading, cell in given[place].items() if are_sets and cell is PAST_END]
        present = {column: headings for column, headings in columns.items() if headings[0] not in ended}
        rows.append(_row(f"{source}, {place}", cells, present, wanted))
    if "prompt" in columns and "prompt" not in (wanted.chosen or ()):
        for part in (name for name in _PROMPT_PARTS if name in unused):
            if not all(map(_holds, (row["prompt"] for row in rows), (cells.get(part) for cells in by_place.values()))):
                own = columns["prompt"]
                raise UnclearColumnsError(
                    f"{source}: `{part}` may be part of the prompt. Put the whole prompt in a column `prompt`, and "
                    "remove that one or call it `note`.",
                    [(f"`{own[0]}` is the whole prompt", {"prompt": own[0]})] if len(own) == 1 else [],
                )
    return Table(source, rows, columns, unused, [(place, given[place]) for place in by_place], wanted.name)


def is_empty(cell: object) -> bool:
    if isinstance(cell, str):
        return cell.is_nan if isinstance(cell, Numeral) else not cell.strip()
    return cell in (None, [], {}, PAST_END)


def _lacks(cells: Mapping[str, object], headings: Sequence[str]) -> bool:
    return all(cell is None or (isinstance(cell, Unclear) and not cell.value) for cell in map(cells.get, headings))


def _row(place: str, cells: Mapping[str, object], columns: Mapping[str, Sequence[str]], wanted: WantedColumns) -> Row:
    row = {heading: cell.strip() for heading, cell in cells.items() if isinstance(cell, str)}
    for column, headings in columns.items():
        texts = [_text(place, column, heading, cells[heading], wanted) for heading in headings if heading in cells]
        if texts:
            row[column] = "\n\n".join(texts)
        elif column not in _MAY_BE_BLANK:
            raise UserError(f"{place}: there is no text for `{column}`.")
    if re.search("[\ud800-\udfff]", "".join((*cells, *row.values()))):
        raise UserError(f"{place}: an escape such as \\ud83d stands for only half a character.")
    return row


def _text(place: str, column: str, heading: str, cell: object, wanted: WantedColumns) -> str:
    if isinstance(cell, str):
        return cell.strip()
    if isinstance(cell, Unclear):
        raise UserError(f"{place}: {cell.problem}")
    if column in wanted.nested and (messages := chats.messages_in(cell)):
        return json.dumps([{"role": role, "content": text} for role, text in messages], ensure_ascii=False)
    if type(cell) is _AS_JSON.get(column) or (column in wanted.nested and heading == "turns"):
        return json.dumps(cell, default=str)
    kind = _KIND_NAMES.get(type(cell), "true or false")
    raise UserError(f"{place}: there is no text for `{column}`, since `{heading}` holds {kind}. Give one plain text.")


def _holds(prompt: str, cell: object) -> bool:
    """Tell whether a prompt has all of a cell's text in it already."""
    if isinstance(cell, list | dict):
        return all(_holds(prompt, item) for item in (cell.values() if isinstance(cell, dict) else cell))
    return not isinstance(cell, str) or one_line(cell) in one_line(prompt)


def _excerpt(text: str) -> str:
    line = one_line(text)
    half = _SHOWN_CHARACTERS // 2
    return line if len(line) <= _SHOWN_CHARACTERS else f"{line[:half]}…{line[-half:]}"
