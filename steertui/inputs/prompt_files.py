"""Read a file of prompts, each as it was written: a text, a chat so far, or several turns."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain

from steertui.common.errors import UserError
from steertui.common.numeral import Numeral
from steertui.inputs import chats, tables
from steertui.inputs.column_choices import Chosen
from steertui.inputs.headings import CHAT_HEADINGS, WantedColumns
from steertui.inputs.json_layouts import PAST_END
from steertui.inputs.table_formats import Source
from steertui.inputs.workbook import Unclear


@dataclass(frozen=True)
class Prompt:
    turns: tuple[str, ...]
    """The user's messages. Each is answered after the ones before it."""
    system: str = ""
    history: tuple[tuple[str, str], ...] = ()
    """The messages and replies that the file puts before the first turn."""
    others: Mapping[str, object] = field(default_factory=dict)
    """The row's other cells, under their headings as the file spells them."""
    texts: Mapping[str, str] = field(default_factory=dict)
    """Those of them that the file itself holds as text, or as a plain number."""


def wanted_columns(chosen: Chosen | None, split: str, raw: bool = False, also: Sequence[str] = ()) -> WantedColumns:
    """`also` names further columns that the file must have."""
    return WantedColumns(("prompt", *also), ("system",), chosen, split, nested=("prompt",), raw=raw)


def read(source: Source, wanted: WantedColumns, sample: int | None = None) -> tuple[tables.Table, list[Prompt]]:
    """Read the table, and the prompt in each of its rows."""
    table = tables.read(source, wanted).sampled(sample)
    names = {table.name_of(heading) for _, cells in table.items for heading in cells}
    # An empty column counts as none if it has no heading, or one that would be read if it held anything.
    empty = {name for name in names if name.startswith("column_")} | wanted.taken(names)
    others = table.unused.keys() | (names - empty - set(chain(*table.columns.values())))
    prompts = []
    for place, cells in table.items:
        prompt = _prompt(place := f"{source.name}, {place}", cells, table, wanted)
        given = {**prompt.others, **{name: cell for name, cell in cells.items() if table.name_of(name) in others}}
        try:
            texts = {table.name_of(name): cell for name, cell in given.items() if isinstance(cell, str)}
            prompts.append(replace(prompt, others={name: _plain(cell) for name, cell in given.items()}, texts=texts))
        except RecursionError:
            raise UserError(f"{place}: a cell is nested too deeply.") from None
    return table, prompts


def _plain(cell: object, is_nested: bool = False) -> object:
    """Turn a cell into what a table can be written from."""
    if isinstance(cell, list):
        return [_plain(item, True) for item in cell]
    if isinstance(cell, dict):
        return {key: _plain(item, True) for key, item in cell.items()}
    if isinstance(cell, Unclear):
        return cell.value
    return cell.value if is_nested and isinstance(cell, Numeral) else None if cell is PAST_END else cell


def _prompt(place: str, cells: Mapping[str, object], table: tables.Table, wanted: WantedColumns) -> Prompt:
    cell, system = table.as_written("prompt", cells), str(table.as_written("system", cells))
    cell, heading = str(cell) if isinstance(cell, str) else cell, table.columns["prompt"][0]
    if heading == "turns" and isinstance(turns := chats.parsed(cell), list):
        texts = [turn.get("content") if isinstance(turn, dict) and len(turn) == 1 else turn for turn in turns]
        if all(isinstance(text, str) for text in texts):
            return Prompt(tuple(map(str, texts)), system)
    if heading in CHAT_HEADINGS and "prompt" not in (wanted.chosen or ()) and not chats.messages_in(cell):
        raise UserError(f"{place}: `{heading}` holds no list of messages. Call a column of plain prompts `prompt`.")
    messages = [("user", cell)] if wanted.raw and isinstance(cell, str) else chats.prompt_messages(cell)
    chat = chats.chat_of([("system", system), *messages])
    if not chat.prompt.strip():
        raise UserError(
            f"{place}: there is no text for `prompt`. Give one plain text, or a chat with a user's message."
        )
    if all(role != "assistant" for role, _ in messages):
        return Prompt(tuple(str(text) for role, text in messages if role == "user"), chat.system)
    # The chat's last reply is the one to be written anew, and the table keeps the chat to compare with.
    return Prompt((chat.prompt,), chat.system, chat.history, {heading: cell})
