"""Work out which of a table's headings stands for each column that a command wants."""

import functools
from collections.abc import Collection, Iterable, Mapping, Sequence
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


@dataclass(frozen=True, eq=False)
class WantedColumns:
    """The columns that a command reads. A file of chats asks about each row's headings, so the answers are cached."""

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

    @functools.lru_cache(maxsize=1024)  # noqa: B019
    def name(self, heading: str) -> str:
        """Spell a heading as the column's own name, whatever its case, its spaces, or an s at its end."""
        key, known = plain_key(heading), {plain_key(name): name for name in (*self.required, *self.optional)}
        return known.get(key) or known.get(key.removesuffix("s")) or key

    def lacking(self, cells: Iterable[str]) -> list[str]:
        """List the required columns that none of these headings stands for."""
        matches = self.matches(cells)
        return [column for column in self.required if column not in matches]

    def taken(self, cells: Iterable[str]) -> set[str]:
        return set().union(*self.matches(cells).values())

    def matches(self, cells: Iterable[str]) -> Mapping[str, list[str]]:
        """Find the headings that could stand for each column, spelt as `name` does. A column with none is left out."""
        return self._matches(tuple(cells))

    def is_header(self, cells: Iterable[str]) -> bool:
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

    def resolve(self, source: str, headings: Collection[str]) -> Mapping[str, list[str]]:
        """Find the headings that each column is read from, and refuse them if that is in doubt."""
        columns = self.matches(headings)
        for column in (*self.required, *self.optional):
            if not (matches := columns.get(column, [])) and self.chosen and (named := self.chosen.get(column)):
                raise UserError(f"{source}: {unknown('column', named, headings)}")
            if is_doubtful(matches):
                raise UnclearColumnsError(
                    f"{source}: both `{matches[0]}` and `{matches[1]}` could be the {column}. Rename one `{column}`.",
                    [(f"`{match}` is the {column}", {column: match}) for match in matches],
                )
        return columns

    @functools.lru_cache(maxsize=1024)  # noqa: B019
    def _matches(self, cells: tuple[str, ...]) -> Mapping[str, list[str]]:
        columns, names = (*self.required, *self.optional), set(map(self.name, cells)) - {""}
        chosen = {column: self.name(heading) for column, heading in (self.chosen or {}).items()}
        free = names - set(chosen.values())

        def candidates(column: str) -> list[str]:
            if column in chosen:
                return [chosen[column]] if chosen[column] in names else []
            if column in free:
                return [column]
            for tier in (_SYNONYMS.get(column, ()), _LAST_RESORTS.get(column, ()) if column in self.required else ()):
                spellings = dict.fromkeys(name + end for name in tier for end in ("", "s"))
                if found := [spelling for spelling in spellings if spelling in free and spelling not in columns]:
                    return found
            return []

        return {column: found for column in columns if (found := candidates(column))}


def is_doubtful(matches: Sequence[str]) -> bool:
    """Only an `instruction` and its `input` make one column out of two."""
    return len(matches) > 1 and matches != ["instruction", "input"]
