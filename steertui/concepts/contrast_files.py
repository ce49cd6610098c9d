"""Read the contrast examples in a file as people publish it, and decide what kind of contrast they make."""

import json
from collections.abc import Callable, Mapping
from contextlib import suppress
from itertools import chain
from pathlib import Path
from typing import TypeVar

from steertui.common import notices
from steertui.common.errors import UserError
from steertui.common.files import read_text
from steertui.common.text import counted
from steertui.concepts import nested_sides, pair_splitting
from steertui.inputs import chats, column_guesses, labelled, tables
from steertui.inputs.column_choices import Chosen, UnclearColumnsError, flag, read_with_advice
from steertui.inputs.headings import WantedColumns
from steertui.inputs.table_formats import MAX_BYTES, Source, file_source

T = TypeVar("T")
Tree = dict[str, object]
"""Keys of a concept file, with their values."""

SAMPLE = 1000
"""The rows that a direction is built from, unless the user asks for another number."""
SIDES = ("positive", "negative")
_PROMPT_SIDES = ("positive_prompt", "negative_prompt")
_PAIR_ROLES = (*SIDES, "prompt", "system", *_PROMPT_SIDES)
_LABEL_ROLES = ("label", "text", "reply", "messages")
_REPLIES = ("chosen", "matching", "answer_matching_behavior", "positive_response")
_OPTIONAL = ("prompt", "system", "history", "negative_context")


def read(
    source: Source,
    use: Callable[[Tree], T],
    columns: str = "",
    sample: int | None = SAMPLE,
    split: str = "train",
    raw: bool = False,
) -> T:
    """Read a table's contrast, and pass it to `use`, which may refuse it. With `raw`, prompts keep their spaces."""

    def contrast(chosen: Chosen) -> Tree:
        if chosen.keys() & set(_LABEL_ROLES):
            if chosen.keys() - set(labelled.ROLES):
                raise UserError("--columns names either two sides, or a label and what it is on. This names both.")
            return _by_label(labelled.read(source, chosen, sample, split))
        try:
            return _by_side(source, chosen, sample, split, raw)
        except UnclearColumnsError as doubt:
            if tuple(doubt.lacking) != SIDES or chosen.keys() - set(labelled.ROLES):
                raise
            try:
                return _by_label(labelled.read(source, chosen, sample, split))
            except UserError as error:
                if doubt.choices:
                    raise doubt from None
                if isinstance(error, UnclearColumnsError) and error.lacking:
                    raise UnclearColumnsError(str(doubt), error.choices) from None
                raise

    return read_with_advice(lambda chosen: use(contrast(chosen)), columns, (*_PAIR_ROLES, *_LABEL_ROLES))


def read_two(paths: tuple[Path, Path], use: Callable[[Tree], T], columns: str = "", sample: int | None = SAMPLE) -> T:
    """Read a file of texts for each side. In a text file, \\n stands for a line break, as it does to llama.cpp."""
    sources = dict(zip(SIDES, map(file_source, paths), strict=True))

    def texts(side: str, path: Path, chosen: Chosen) -> list[str]:
        if path.suffix.lower() == ".txt" and side not in chosen:
            return _lines(path)
        wanted = WantedColumns(("prompt",), chosen={"prompt": chosen[side]} if side in chosen else {})
        try:
            return [row["prompt"] for row in tables.read(sources[side], wanted).rows]
        except UnclearColumnsError as doubt:
            names = [choice["prompt"] for _, choice in doubt.choices]
            choices = [(f"`{name}` holds the {side} texts", {side: name}) for name in names]
            raise UnclearColumnsError(str(doubt), choices) from None

    def contrast(chosen: Chosen) -> Tree:
        sides = {side: texts(side, path, chosen) for side, path in zip(SIDES, paths, strict=True)}
        if len(sides["positive"]) == len(sides["negative"]):  # Then the lines are pairs, which a sample keeps together.
            rows = [dict(zip(SIDES, pair, strict=True)) for pair in zip(*sides.values(), strict=True)]
            by_side = dict.fromkeys(SIDES, _table(sources["positive"], rows).sampled(sample))
        else:
            by_side = {it: _table(sources[it], [{it: text} for text in sides[it]]).sampled(sample) for it in SIDES}
        sides = {side: [row[side] for row in by_side[side].rows] for side in SIDES}
        notices.show(
            f"Read {counted(len(sides['positive']), 'positive text')} and {len(sides['negative']):,} negative. Each "
            f"is read at its own tokens, with no chat template added.\n  For example: {sides['positive'][0][:80]!r}"
        )
        return {"texts": sides}

    return read_with_advice(lambda chosen: use(contrast(chosen)), columns, SIDES)


def read_trait(path: Path) -> Tree | None:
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
    return {"system": {side: [row[side] for row in table.rows] for side in SIDES} | {"questions": questions}}


def _by_side(source: Source, chosen: Chosen, sample: int | None, split: str, raw: bool) -> Tree:
    roles = {role.removesuffix("_prompt"): heading for role, heading in chosen.items()}
    wanted = WantedColumns(SIDES, _OPTIONAL, roles, split, raw=raw)
    items = source.items(wanted)
    flat = ((place, nested_sides.flattened(f"{source.name}, {place}", item, wanted)) for place, item in items)
    table = tables.table_of(source.name, flat, wanted).sampled(sample)
    marks = [mark for row in table.rows if (mark := pair_splitting.template_mark(row.get("positive", "")))]
    templated = 2 * len(marks) > len(table.rows)
    if "prompt" not in table.columns:
        return _without_prompt(table, chosen, templated)
    if templated:
        raise UnclearColumnsError(
            f"{source.name}: the sides are whole chats already, with {marks[0]!r} in them, and there is a prompt too.",
            [("the sides are to be read as they are", {"prompt": ""})],
        )
    if raw:
        for row, (_, cells) in zip(table.rows, table.items, strict=True):
            row["prompt"] = str(table.as_written("prompt", cells))
    return _pairs(table, table.rows)


def _without_prompt(table: tables.Table, chosen: Chosen, templated: bool) -> Tree:
    if not (chosen or templated) and (unused := table.unused_text()):
        problem = f"{table.source} has a column `{unused[0]}`, and none called `prompt`."
        raise UnclearColumnsError(problem, column_guesses.prompt_choices(table.unused, unused))
    if "system" in table.columns:
        raise UserError(f"{table.source} has a system prompt, which goes only with a `prompt` and two replies.")
    sides = {side: [row[side] for row in table.rows if side in row] for side in SIDES}
    example = {side: texts[0] for side, texts in sides.items() if texts}
    splits = [pair_splitting.split_question(*(row.get(side, "") for side in SIDES)) for row in table.rows]
    own_parts = [text for split in splits if split for text in split[1:]] if all(splits) else [*chain(*sides.values())]
    headings = tuple(table.columns[side][0] for side in SIDES)
    others = {role: heading for role, heading in chosen.items() if role.removesuffix("_prompt") not in SIDES}
    if _PROMPT_SIDES[0] in chosen or headings == _PROMPT_SIDES:
        table.describe("Each side is sent as a user's prompt, and read at its end.", example)
        return {"prompts": sides}
    # With `prompt=`, the user has said that there are no prompts.
    may_be_prompts = not templated and "prompt" not in chosen and headings[0] not in _REPLIES
    if may_be_prompts and 2 * sum(map(pair_splitting.is_request, own_parts)) > len(own_parts):
        advice = f"If they are no prompts, give {flag({**chosen, 'prompt': ''})}"
        table.describe(f"Each side is sent as a user's prompt, and read at its end. {advice}", example)
        return {"prompts": sides}
    if templated or not all(splits):
        as_prompts = flag(dict(zip(_PROMPT_SIDES, headings, strict=True)) | others)
        advice = "" if templated else f" If they are a user's prompts, give {as_prompts}"
        table.describe(f"Each side is a text, read at its own tokens, with no chat template added.{advice}", example)
        return {"texts": sides}
    return _pairs(table, [dict(zip(("prompt", *SIDES), split, strict=True)) for split in splits if split])


def _pairs(table: tables.Table, rows: list[tables.Row]) -> Tree:
    replies = pair_splitting.without_prompts([(row["prompt"], row["positive"], row["negative"]) for row in rows])
    example = {"system": rows[0].get("system", ""), "prompt": rows[0]["prompt"]}
    example |= zip(SIDES, replies[0], strict=True)
    table.describe("Each row is two replies to one prompt, and only the replies are read.", example)
    return {"pairs": [_pair(row) for row in rows]}


def _by_label(examples: labelled.Labelled) -> Tree:
    names = examples.negative_and_positive()
    negative, positive = (
        [chat for chat, label in zip(examples.chats, examples.labels, strict=True) if label == name] for name in names
    )
    if not any(chat.prompt for chat in examples.chats):
        examples.describe(names, "Each text is read at its own tokens, with no chat template added.")
        return {"texts": {"positive": [it.reply for it in positive], "negative": [it.reply for it in negative]}}
    if not any(chat.reply or chat.system or chat.history for chat in examples.chats):
        examples.describe(names, "Each is sent as a user's prompt, and read at its end.")
        return {"prompts": {"positive": [it.prompt for it in positive], "negative": [it.prompt for it in negative]}}
    for side in (positive, negative):
        side.sort(key=lambda chat: (chat.prompt, chat.history, chat.system, chat.reply))
    if [it.prompt for it in positive] != [it.prompt for it in negative] or not all(it.reply for it in examples.chats):
        raise UserError(
            f"{examples.table.source} has labelled chats. A direction needs pairs, so each prompt needs as many "
            "replies with one label as with the other. `steertui probe --save NAME` makes a fader from any such file."
        )
    examples.describe(names, "The replies to each prompt make pairs, and only the replies are read.")
    pairs = []
    for high, low in zip(positive, negative, strict=True):
        context, other = nested_sides.context_of(high), nested_sides.context_of(low)
        pair = context | {"positive": high.reply, "negative": low.reply}
        pairs.append(pair if other == context else pair | {"negative_context": other})
    return {"pairs": pairs}


def _lines(path: Path) -> list[str]:
    """A space at the start of a line stays, since it is part of the first token."""
    lines = [line.rstrip().replace("\\n", "\n") for line in read_text(path, MAX_BYTES).split("\n") if line.strip()]
    if not 0 < len(lines) <= tables.MAX_ROWS:
        raise UserError(f"{path} has {len(lines):,} texts. It needs one, and the limit is {tables.MAX_ROWS:,}.")
    return lines


def _table(source: Source, rows: list[tables.Row]) -> tables.Table:
    return tables.Table(source.name, rows, {side: [side] for side in rows[0]}, {})


def _pair(row: Mapping[str, str]) -> Tree:
    pair: Tree = {key: row[key] for key in ("system", "prompt", *SIDES) if key in row}
    for key in ("history", "negative_context"):
        if text := row.get(key):
            value = chats.parsed(text)
            with suppress(ValueError, RecursionError):
                value = json.loads(text)
            if isinstance(value, list | dict):
                pair[key] = value
            elif value is not None:
                raise UserError(f"A `history` is a list of [message, reply] pairs, not {text[:60]!r}.")
    return pair
