"""Read the contrast examples in a file as people publish it, and decide what kind of contrast they make."""

import json
from collections.abc import Mapping
from itertools import chain
from pathlib import Path

from steertui.common import notices
from steertui.common.errors import UserError
from steertui.common.files import read_text
from steertui.common.text import counted
from steertui.directions import nested_sides, pair_splitting
from steertui.inputs import tables
from steertui.inputs.headings import WantedColumns, parse_columns
from steertui.inputs.table_formats import MAX_BYTES, Items, read_items

SAMPLE = 1000
"""The rows that a direction is built from, unless the user asks for another number."""
SIDES = ("positive", "negative")
_PROMPT_SIDES = ("positive_prompt", "negative_prompt")
_ROLES = (*SIDES, "prompt", "system", *_PROMPT_SIDES)
_REPLIES = ("chosen", "matching", "answer_matching_behavior", "positive_response")
_OPTIONAL = ("prompt", "system", "history", "negative_context")

Tree = dict[str, object]
"""Keys of a concept file, with their values."""


def read(path: Path, columns: str = "", sample: int | None = SAMPLE, split: str = "train") -> Tree:
    if not columns and (system := _opposed_system_prompts(path)):
        return {"system": system}
    return from_items(str(path), read_items(path, _wanted(columns, split)), columns, sample)


def from_items(source: str, items: Items, columns: str, sample: int | None) -> Tree:
    wanted = _wanted(columns)
    flat = ((place, nested_sides.flattened(f"{source}, {place}", item, wanted)) for place, item in items)
    table = tables.table_of(source, flat, wanted).sampled(sample)
    rows, as_prompts = table.rows, _PROMPT_SIDES[0] in parse_columns(columns, _ROLES)
    marks = [mark for row in rows if (mark := pair_splitting.template_mark(row["positive"]))]
    templated = 2 * len(marks) > len(rows)
    if "prompt" in table.columns and templated:
        raise UserError(
            f"{source}: the sides are whole chats already, with {marks[0]!r} in them, and there is a prompt too. To "
            "read the sides as they are, give --columns prompt="
        )
    if "prompt" not in table.columns:
        if not (columns or templated) and (unused := table.unused_text()):
            raise UserError(
                f"{source} has a column `{unused[0]}`, and none called `prompt`. If the two sides reply to it, give "
                f"--columns prompt={unused[0]}. If they stand alone, give --columns prompt="
            )
        if "system" in table.columns:
            raise UserError(f"{source} has a system prompt, which goes only with a `prompt` and two replies.")
        sides = {side: [row[side] for row in rows] for side in SIDES}
        example = {side: rows[0][side] for side in SIDES}
        splits = [pair_splitting.split_question(row["positive"], row["negative"]) for row in rows]
        own_parts = (
            [text for split in splits if split for text in split[1:]] if all(splits) else [*chain(*sides.values())]
        )
        headings = tuple(table.columns[side][0] for side in SIDES)
        # With `prompt=`, the user has said that there are no prompts.
        may_be_prompts = not templated and "prompt" not in (wanted.chosen or ()) and headings[0] not in _REPLIES
        ask = may_be_prompts and 2 * sum(map(pair_splitting.is_request, own_parts)) > len(own_parts)
        if as_prompts or ask or headings == _PROMPT_SIDES:
            advice = " To read them as plain texts, add prompt= to --columns." if ask and not as_prompts else ""
            table.describe(f"Each side is sent as a user's prompt, and read at its end.{advice}", example)
            return {"prompts": sides}
        if templated or not all(splits):
            how = "If they are a user's prompts, give --columns positive_prompt={},negative_prompt={}"
            advice = "" if templated else " " + how.format(*headings)
            table.describe(
                f"Each side is a text, read at its own tokens, with no chat template added.{advice}", example
            )
            return {"texts": sides}
        rows = [dict(zip(("prompt", *SIDES), split, strict=True)) for split in splits if split]
    replies = pair_splitting.without_prompts([(row["prompt"], row["positive"], row["negative"]) for row in rows])
    example = {
        "system": rows[0].get("system", ""),
        "prompt": rows[0]["prompt"],
        **dict(zip(SIDES, replies[0], strict=True)),
    }
    table.describe("Each row is two replies to one prompt, and only the replies are read.", example)
    return {"pairs": [_pair(row) for row in rows]}


def read_two(positive: Path, negative: Path, columns: str = "", sample: int | None = SAMPLE) -> Tree:
    """Read a file of texts for each side. In a text file, \\n stands for a line break, as it does to llama.cpp."""
    chosen, sides = parse_columns(columns, SIDES), {}
    for side, path in zip(SIDES, (positive, negative), strict=True):
        wanted = WantedColumns(("prompt",), chosen={"prompt": chosen[side]} if side in chosen else None)
        if path.suffix.lower() == ".txt" and side not in chosen:
            sides[side] = _lines(path)
        else:
            sides[side] = [row["prompt"] for row in tables.table_of(str(path), read_items(path, wanted), wanted).rows]
    if len(sides["positive"]) == len(sides["negative"]):  # Then the lines are pairs, which a sample must keep together.
        rows = [dict(zip(SIDES, pair, strict=True)) for pair in zip(*sides.values(), strict=True)]
        by_side = dict.fromkeys(SIDES, _table(positive, rows).sampled(sample))
    else:
        paths = dict(zip(SIDES, (positive, negative), strict=True))
        by_side = {side: _table(paths[side], [{side: text} for text in sides[side]]).sampled(sample) for side in SIDES}
    sides = {side: [row[side] for row in by_side[side].rows] for side in SIDES}
    notices.show(
        f"Read {counted(len(sides['positive']), 'positive text')} and {len(sides['negative']):,} negative. Each "
        f"is read at its own tokens, with no chat template added.\n  For example: {sides['positive'][0][:80]!r}"
    )
    return {"texts": sides}


def _lines(path: Path) -> list[str]:
    """A space at the start of a line stays, since it is part of the first token."""
    lines = [line.rstrip().replace("\\n", "\n") for line in read_text(path, MAX_BYTES).split("\n") if line.strip()]
    if not 0 < len(lines) <= tables.MAX_ROWS:
        raise UserError(f"{path} has {len(lines):,} texts. It needs one, and the limit is {tables.MAX_ROWS:,}.")
    return lines


def _table(path: Path, rows: list[tables.Row]) -> tables.Table:
    return tables.Table(str(path), rows, {side: [side] for side in rows[0]}, {})


def _wanted(columns: str, split: str = "train") -> WantedColumns:
    chosen = parse_columns(columns, _ROLES)
    return WantedColumns(SIDES, _OPTIONAL, {role.removesuffix("_prompt"): name for role, name in chosen.items()}, split)


def _pair(row: Mapping[str, str]) -> Tree:
    pair: Tree = {key: row[key] for key in ("system", "prompt", *SIDES) if key in row}
    for key in ("history", "negative_context"):
        if text := row.get(key):
            try:
                value = json.loads(text)
            except (ValueError, RecursionError):
                value = text
            if isinstance(value, list | dict):
                pair[key] = value
            elif value is not None:
                raise UserError(f"A `history` is a list of [message, reply] pairs, not {text[:60]!r}.")
    return pair


def _opposed_system_prompts(path: Path) -> Tree | None:
    """Read a trait of the persona vectors kind: pairs of system prompts under `instruction`, and their `questions`."""
    if path.suffix.lower() != ".json" or '"questions"' not in (text := read_text(path, MAX_BYTES)).lower():
        return None
    try:
        tree = {key.lower().removesuffix("s"): value for key, value in json.loads(text).items()}
        instructions, questions = enumerate(tree["instruction"], 1), list(tree["question"])
    except (ValueError, AttributeError, KeyError, TypeError, RecursionError):
        return None  # It is a table, or else reading it as one says what is wrong.
    table = tables.table_of(
        str(path), ((f"item {number}", item) for number, item in instructions), WantedColumns(SIDES)
    )
    how = f"Each row is two system prompts, under which the model answers {counted(len(questions), 'question')}."
    table.describe(how, {side: table.rows[0][side] for side in SIDES})
    return {side: [row[side] for row in table.rows] for side in SIDES} | {"questions": questions}
