"""Work out which of a table's headings stands for each column that a command wants."""

import shlex
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import TypeVar

from steertui.common.errors import UserError, unknown
from steertui.inputs.yaml_file import plain_key

Place = TypeVar("Place")

_SYNONYMS = {
    "prompt": ("question", "instruction", "query", "user", "user_prompt", "user_message", "input"),
    "reply": ("response", "completion", "assistant", "generation", "model_response", "assistant_response"),
    "system": ("system_prompt", "system_message", "sys_prompt"),
    "text": ("statement", "sentence"),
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


def parse_columns(typed: str, known: Collection[str]) -> dict[str, str]:
    """Read a choice such as `positive=flattering,negative=frank`."""
    chosen: dict[str, str] = {}
    for part in filter(str.strip, typed.split(",")):
        column, equals, heading = map(str.strip, part.partition("="))
        if not equals:
            raise UserError(f"--columns takes pairs such as {next(iter(known))}=COLUMN, not {part!r}.")
        if plain_key(column) not in known:
            raise UserError(f"--columns: {unknown('role', column, known)}")
        if plain_key(column) in chosen or (heading and plain_key(heading) in map(plain_key, chosen.values())):
            raise UserError(f"--columns names {column if plain_key(column) in chosen else heading} twice.")
        chosen[plain_key(column)] = heading
    return chosen


@dataclass(frozen=True)
class WantedColumns:
    """The columns that a command reads."""

    required: Sequence[str]
    optional: Sequence[str] = ()
    chosen: Mapping[str, str] | None = None
    """The headings that `--columns` gives to some of them. A blank one leaves its column out. This is None if the
    command has no such flag."""
    split: str = "train"
    """The part to read of a file that has both `train` and `test`."""

    def name(self, heading: str) -> str:
        """Spell a heading as the column's own name, whatever its case, its spaces, or an s at its end."""
        key = plain_key(heading)
        known = {plain_key(name): name for name in (*self.required, *self.optional)}
        return known.get(key) or known.get(key.removesuffix("s")) or key

    def lacking(self, cells: Sequence[str]) -> list[str]:
        """List the required columns that none of these headings stands for."""
        names = set(map(self.name, cells))
        return [column for column in self.required if not self._candidates(column, names)]

    def flag_advice(self, headings: Sequence[str], lacking: Sequence[str]) -> str:
        """Give a `--columns` that would read the lacking columns from the first headings that nothing else takes."""
        taken = {name for column in (*self.required, *self.optional) for name in self._candidates(column, headings)}
        free = [heading for heading in headings if heading and heading not in taken]
        if self.chosen is None or len(free) < len(lacking):
            return ""
        given = {**self.chosen, **dict(zip(lacking, free, strict=False))}
        flag = shlex.quote(",".join(f"{column}={heading}" for column, heading in given.items()))
        return f" Say which is which, as in: --columns {flag}"

    def is_header(self, cells: Sequence[str]) -> bool:
        return not self.lacking(cells)

    def find_header(self, rows: Sequence[tuple[Place, list[str]]]) -> tuple[Place, list[str]] | None:
        """Find the first row that names the columns. Their own names count before synonyms, which a title may hold."""
        headers = [(place, cells) for place, cells in rows if self.is_header(cells)]
        exact = [(place, cells) for place, cells in headers if set(self.required) <= set(map(self.name, cells))]
        return next(iter(exact or headers), None)

    def distinct(self, place: str, header: Sequence[str]) -> list[str]:
        """Give each column a heading of its own. One that has none is called by its number."""
        names = [self.name(cell) for cell in header]
        used = {heading for column in (*self.required, *self.optional) for heading in self._candidates(column, names)}
        headings: list[str] = []
        for number, name in enumerate(names, 1):
            if name in headings and name in used:
                raise UserError(f"{place}: two columns are called `{name}`.")
            headings.append(name if name and name not in headings else f"column_{number}")
        return headings

    def resolve(self, source: str, headings: Collection[str]) -> dict[str, list[str]]:
        """Give the headings that each column is read from. Only an `instruction` with its `input` makes two."""
        columns: dict[str, list[str]] = {}
        for column in (*self.required, *self.optional):
            matches = self._candidates(column, headings)
            if not matches and (named := (self.chosen or {}).get(column)):
                raise UserError(f"{source}: {unknown('column', named, headings)}")
            if len(matches) > 1 and matches != ["instruction", "input"]:
                flag = "" if self.chosen is None else f", or give --columns {column}={matches[0]}"
                advice = f"Rename one `{column}`{flag}."
                raise UserError(f"{source}: both `{matches[0]}` and `{matches[1]}` could be the {column}. {advice}")
            if matches:
                columns[column] = matches
        return columns

    def _candidates(self, column: str, headings: Collection[str]) -> list[str]:
        chosen = {name: self.name(heading) for name, heading in (self.chosen or {}).items()}
        if column in chosen:
            return [chosen[column]] if chosen[column] in headings and chosen[column] else []
        headings = [heading for heading in headings if heading not in chosen.values()]
        if column in headings:
            return [column]
        taken = (*self.required, *self.optional)
        spellings = (spelling for synonym in _SYNONYMS.get(column, ()) for spelling in (synonym, f"{synonym}s"))
        return [spelling for spelling in spellings if spelling in headings and spelling not in taken]
