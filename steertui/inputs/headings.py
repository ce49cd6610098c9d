"""Work out which of a table's headings stands for each column that a command wants."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import TypeVar

from steertui.common.errors import UserError
from steertui.inputs.yaml_file import plain_key

Place = TypeVar("Place")

_SYNONYMS = {
    "prompt": ("question", "instruction", "query", "user", "user_prompt", "user_message", "input"),
    "reply": ("response", "completion", "assistant", "generation", "model_response", "assistant_response"),
    "system": ("system_prompt", "system_message", "sys_prompt"),
    "text": ("statement", "sentence"),
    "positive": ("chosen", "matching", "answer_matching_behavior", "positive_prompt"),
    "negative": ("rejected", "not_matching", "answer_not_matching_behavior", "negative_prompt"),
}


@dataclass(frozen=True)
class WantedColumns:
    """The columns that a command reads."""

    required: Sequence[str]
    optional: Sequence[str] = ()

    def name(self, heading: str) -> str:
        """Spell a heading as the column's own name, whatever its case, its spaces, or an s at its end."""
        key = plain_key(heading)
        known = {plain_key(name): name for name in (*self.required, *self.optional)}
        return known.get(key) or known.get(key.removesuffix("s")) or key

    def lacking(self, cells: Sequence[str]) -> list[str]:
        """List the required columns that none of these headings stands for."""
        names = set(map(self.name, cells))
        return [column for column in self.required if not self._candidates(column, names)]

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
            if len(matches) > 1 and matches != ["instruction", "input"]:
                advice = f"Rename one `{column}`."
                raise UserError(f"{source}: both `{matches[0]}` and `{matches[1]}` could be the {column}. {advice}")
            if matches:
                columns[column] = matches
        return columns

    def _candidates(self, column: str, headings: Collection[str]) -> list[str]:
        if column in headings:
            return [column]
        taken = (*self.required, *self.optional)
        spellings = (spelling for synonym in _SYNONYMS.get(column, ()) for spelling in (synonym, f"{synonym}s"))
        return [spelling for spelling in spellings if spelling in headings and spelling not in taken]
