"""Read the prompt sets, contrast pairs and labelled texts that users keep in tables, and say how each was read."""

import functools
import json
import random
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from steertui.common import notices
from steertui.common.errors import UserError
from steertui.common.text import counted, one_line
from steertui.inputs.headings import WantedColumns
from steertui.inputs.table_formats import Items, read_items
from steertui.inputs.workbook import Unclear

Row = dict[str, str]
"""Cells by column name, in lower case."""

SUFFIXES = (".csv", ".tsv", ".txt", ".json", ".jsonl", ".ndjson", ".xlsx", ".parquet")
MAX_ROWS = 200_000

_MAY_BE_BLANK = ("system", "history", "negative_context")
_MOST_INCOMPLETE = 0.02
"""A large file is read without its rows that lack a text, if they are at most this share of it."""
_AS_JSON = {"label": bool, "messages": list, "history": list, "negative_context": dict}
"""A label may be JSON's true or false, and a chat is a list."""
_REMARKS = re.compile(
    r"(.*_)?(id|note|comment|remark|author|url|date|reason|rationale|explanation|meta|metadata|tag)s?"
)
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
        return replace(self, rows=[self.rows[index] for index in kept])

    def unused_text(self) -> list[str]:
        """List the unused columns that hold sentences or chats, unless their heading says that those are remarks."""
        return [
            heading
            for heading, cells in self.unused.items()
            if not _is_remark(heading, cells) and 2 * sum(map(_is_prose, cells)) >= len(self.rows)
        ]

    def describe(self, read_as: str, example: Mapping[str, str]) -> None:
        """Say how the table was read. `example` is its first row as the command will use it."""
        columns = [
            f"`{column}`" if list(headings) == [column] else f"`{'` with `'.join(headings)}` as the {column}"
            for column, headings in self.columns.items()
        ]
        unused = f" Not used: `{'`, `'.join(list(self.unused)[:12])}`." if self.unused else ""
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


def read_table(
    path: Path,
    required: Sequence[str],
    optional: Sequence[str] = (),
    chosen: Mapping[str, str] | None = None,
    split: str = "train",
) -> Table:
    """Read the non-empty rows. Each has text in every required column, and in every optional one that any row has."""
    wanted = WantedColumns(required, optional, chosen, split)
    return table_of(str(path), read_items(path, wanted), wanted)


def table_of(source: str, items: Items, wanted: WantedColumns) -> Table:
    """Make a table from rows of cells. A row that is only a text fills the first column."""
    by_place: dict[str, dict[str, object]] = {}
    name_of = functools.cache(wanted.name)
    for place, item in items:
        cells = item if isinstance(item, dict) else {wanted.required[0]: item}
        if filled := {name_of(heading): cell for heading, cell in cells.items() if not _is_empty(cell)}:
            by_place[place] = filled
        if len(by_place) > MAX_ROWS:
            raise UserError(f"{source} has more than the limit of {MAX_ROWS:,} rows.")
    if not by_place:
        raise UserError(f"{source} holds no {'prompts' if list(wanted.required) == ['prompt'] else 'rows'}.")

    by_heading: dict[str, list[object]] = {}
    for cells in by_place.values():
        for heading, cell in cells.items():
            by_heading.setdefault(heading, []).append(cell)
    if lacking := wanted.lacking(list(by_heading)):
        listed = "`, `".join(heading[:40] for heading in list(by_heading)[:12])
        first_place = next(iter(by_place))
        # Columns of sentences are the likeliest to be the wanted ones.
        texts = [
            heading for heading, cells in by_heading.items() if _is_prose(cells[0]) and not _is_remark(heading, cells)
        ]
        advice = wanted.flag_advice(texts, lacking) or wanted.flag_advice(list(by_heading), lacking)
        missing = (wanted.chosen or {}).get(lacking[0]) or lacking[0]
        raise UserError(
            f"{source}, {first_place}: there is no text for `{missing}`. The columns are `{listed}`.{advice}"
        )
    columns = wanted.resolve(source, by_heading)
    used = {heading for headings in columns.values() for heading in headings}
    unused = {heading: cells for heading, cells in by_heading.items() if heading not in used}
    needed = [headings for column, headings in columns.items() if column not in _MAY_BE_BLANK]
    incomplete = [
        place for place, cells in by_place.items() if any(cells.keys().isdisjoint(any_of) for any_of in needed)
    ]
    if 0 < len(incomplete) <= _MOST_INCOMPLETE * len(by_place):
        notices.show(
            f"{source}: left out {counted(len(incomplete), 'row')} with an empty cell, first at {incomplete[0]}."
        )
        for place in incomplete:
            del by_place[place]
    rows = [_row(f"{source}, {place}", cells, columns) for place, cells in by_place.items()]
    if "prompt" in columns and "prompt" not in (wanted.chosen or ()):
        for part in (name for name in _PROMPT_PARTS if name in unused):
            if not all(map(_holds, (row["prompt"] for row in rows), (cells.get(part) for cells in by_place.values()))):
                advice = "Put the whole prompt in a column `prompt`, and remove that one or call it `note`."
                if wanted.chosen is not None:
                    advice += f" To do without it, give --columns prompt={columns['prompt'][0]}"
                raise UserError(f"{source}: `{part}` may be part of the prompt. {advice}")
    return Table(source, rows, columns, unused)


def _row(place: str, cells: Mapping[str, object], columns: Mapping[str, Sequence[str]]) -> Row:
    row = {heading: cell.strip() for heading, cell in cells.items() if isinstance(cell, str)}
    for column, headings in columns.items():
        texts = [_text(place, column, heading, cells[heading]) for heading in headings if heading in cells]
        if texts:
            row[column] = "\n\n".join(texts)
        elif column not in _MAY_BE_BLANK:
            raise UserError(f"{place}: there is no text for `{column}`.")
    if re.search("[\ud800-\udfff]", "".join(row.values())):
        raise UserError(f"{place}: an escape such as \\ud83d stands for only half a character.")
    return row


def _text(place: str, column: str, heading: str, cell: object) -> str:
    if isinstance(cell, str):
        return cell.strip()
    if type(cell) is _AS_JSON.get(column):
        return json.dumps(cell)
    if isinstance(cell, Unclear):
        raise UserError(f"{place}: cell {cell.cell} holds {cell.kind}. Type it as text, after a '.")
    kind = _KIND_NAMES.get(type(cell), "true or false")
    raise UserError(f"{place}: there is no text for `{column}`, since `{heading}` holds {kind}. Give one plain text.")


def _holds(prompt: str, cell: object) -> bool:
    """Tell whether a prompt has all of a cell's text in it already."""
    if isinstance(cell, list | dict):
        return all(_holds(prompt, item) for item in (cell.values() if isinstance(cell, dict) else cell))
    return not isinstance(cell, str) or one_line(cell) in one_line(prompt)


def _is_remark(heading: str, cells: Sequence[object]) -> bool:
    if heading == "source":  # It names where the rows came from, or else it holds each row's prompt.
        return len(set(map(str, cells))) <= max(1, len(cells) // 2)
    return bool(_REMARKS.fullmatch(heading))


def _is_empty(cell: object) -> bool:
    return not cell.strip() if isinstance(cell, str) else cell in (None, [], {})


def _is_prose(cell: object) -> bool:
    if not isinstance(cell, str):
        return isinstance(cell, list | dict)
    # Some scripts put no spaces between words, but their sentences end in a mark too.
    return len(cell.split()) > 2 or cell.rstrip().endswith(tuple(".?!:。？！"))


def _excerpt(text: str) -> str:
    line = one_line(text)
    half = _SHOWN_CHARACTERS // 2
    return line if len(line) <= _SHOWN_CHARACTERS else f"{line[:half]}…{line[-half:]}"
