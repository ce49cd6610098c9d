"""Work out which of a table's headings stands for each column that a command wants."""

import functools
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import TypeVar

from steertui.common.errors import UserError, unknown
from steertui.inputs.column_choices import Chosen, UnclearColumnsError
from steertui.inputs.yaml_file import plain_key

Place = TypeVar("Place")

_SYNONYMS = {
    "prompt": ("question", "instruction", "query", "user", "user_prompt", "user_message", "input"),
    "reply": ("response", "completion", "assistant", "generation", "model_response", "assistant_response"),
    "system": ("system_prompt", "system_message", "sys_prompt"),
    "text": ("statement", "sentence"),
    "messages": ("conversation",),
    "positive": ("chosen", "matching", "answer_matching_behavior", "positive_prompt", "pos", "positive_response"),
    "negative": (
        "rejected",
        "not_matching",
        "answer_not_matching_behavior",
        "negative_prompt",
        "neg",
        "negative_response",
    ),
}
CHAT_HEADINGS = ("conversations", "conversation", "messages", "turns")
_LAST_RESORTS = {"prompt": CHAT_HEADINGS} | {
    side: tuple(f"{side}_{noun}" for noun in ("sample", "example", "text", "sentence", "statement"))
    for side in ("positive", "negative")
}
"""These stand for a required column that no other heading stands for."""


@dataclass(frozen=True)
class WantedColumns:
    """The columns that a command reads."""

    required: Sequence[str]
    optional: Sequence[str] = ()
    chosen: Chosen | None = None
    """The headings that `--columns` gives to some of them. This is None if the command has no such flag."""
    split: str = "train"
    """The part to read of a file that has both `train` and `test`."""
    nested: Collection[str] = ()
    """The columns whose cells may be chats, or other lists and objects."""
    raw: bool = False
    """Whether spaces around a cell or a line that has no quotes are part of it. Otherwise they are padding."""

    def __post_init__(self) -> None:
        names = [self.name(heading) for heading in (self.chosen or {}).values() if heading]
        if twice := [name for name in names if names.count(name) > 1]:
            raise UserError(f"--columns names {twice[0]} twice.")

    def name(self, heading: str) -> str:
        """Spell a heading as the column's own name, whatever its case, its spaces, or an s at its end."""
        return _name(heading, (*self.required, *self.optional))

    def lacking(self, cells: Sequence[str]) -> list[str]:
        """List the required columns that none of these headings stands for."""
        names = set(map(self.name, cells))
        return [column for column in self.required if not self.candidates(column, names)]

    def taken(self, names: Collection[str]) -> set[str]:
        return {name for column in (*self.required, *self.optional) for name in self.candidates(column, names)}

    def is_header(self, cells: Sequence[str]) -> bool:
        return not self.lacking(cells)

    def find_header(self, rows: Sequence[tuple[Place, list[str]]]) -> tuple[Place, list[str]] | None:
        """Find the first row that names the columns. Their own names count before synonyms, which a title may hold."""
        headers = [(place, cells) for place, cells in rows if self.is_header(cells)]
        exact = [(place, cells) for place, cells in headers if set(self.required) <= set(map(self.name, cells))]
        return next(iter(exact or headers), None)

    def distinct(self, place: str, header: Sequence[str]) -> list[str]:
        """Make each column's heading its own. One that has none is called by its number."""
        names = [self.name(cell) for cell in header]
        if twice := [name for name in self.taken(names) if names.count(name) > 1]:
            raise UserError(f"{place}: two columns are called `{min(twice)}`.")
        return [
            cell.strip() if name and name not in names[:at] else f"column_{at + 1}"
            for at, (cell, name) in enumerate(zip(header, names, strict=True))
        ]

    def resolve(self, source: str, headings: Collection[str]) -> dict[str, list[str]]:
        """Give the headings that each column is read from. Only an `instruction` with its `input` makes two."""
        columns: dict[str, list[str]] = {}
        for column in (*self.required, *self.optional):
            matches = self.candidates(column, headings)
            if not matches and (named := (self.chosen or {}).get(column)):
                raise UserError(f"{source}: {unknown('column', named, headings)}")
            if len(matches) > 1 and matches != ["instruction", "input"]:
                raise UnclearColumnsError(
                    f"{source}: both `{matches[0]}` and `{matches[1]}` could be the {column}. Rename one `{column}`.",
                    [(f"`{match}` is the {column}", {column: match}) for match in matches],
                )
            if matches:
                columns[column] = matches
        return columns

    def candidates(self, column: str, headings: Collection[str]) -> list[str]:
        chosen = {name: self.name(heading) for name, heading in (self.chosen or {}).items()}
        if column in chosen:
            return [chosen[column]] if chosen[column] in headings and chosen[column] else []
        headings = [heading for heading in headings if heading not in chosen.values()]
        if column in headings:
            return [column]
        taken = (*self.required, *self.optional)
        for spellings in _spellings(column, column in self.required):
            if found := [spelling for spelling in spellings if spelling in headings and spelling not in taken]:
                return found
        return []


# A file of chats asks these two for every row.
@functools.lru_cache(maxsize=1024)
def _name(heading: str, columns: tuple[str, ...]) -> str:
    key, known = plain_key(heading), {plain_key(name): name for name in columns}
    return known.get(key) or known.get(key.removesuffix("s")) or key


@functools.cache
def _spellings(column: str, is_required: bool) -> list[list[str]]:
    """List a column's other headings, the likelier ones first."""
    tiers = (_SYNONYMS.get(column, ()), _LAST_RESORTS.get(column, ()) if is_required else ())
    return [list(dict.fromkeys(name + end for name in tier for end in ("", "s"))) for tier in tiers]
