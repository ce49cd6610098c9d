"""Get a concept from its name, its YAML file, or a table of contrast pairs."""

from pathlib import Path

from pydantic import ValidationError

from steertui.common import paths
from steertui.common.errors import UserError, unknown
from steertui.directions import concept_files, pair_splitting
from steertui.directions.concept import Concept
from steertui.inputs import tables
from steertui.inputs.yaml_file import dump, first_fault, read_tree, read_yaml

_SIDES = ("positive", "negative")
_PROMPT_SIDES = ("positive_prompt", "negative_prompt")
_PAIR_KEYS = ("system", "prompt", *_SIDES)


def find_concept(typed: str, folder: Path = Path()) -> tuple[Concept, bytes]:
    """Give the concept that a user names, and its YAML text. A relative path starts at `folder`."""
    known = concept_files.available()
    name, path = typed.strip().lower(), folder / paths.from_user(typed.strip())
    if name in known and not path.is_file():
        return read_yaml(known[name], Concept).model_copy(update={"name": name}), known[name].read_bytes()
    if not path.suffix and not path.is_file():
        raise unknown("concept", typed, known)
    return read_concept(path)


def read_concept(path: Path, name: str = "") -> tuple[Concept, bytes]:
    """Give the concept in a file, and its YAML text. One from a table is called `name`, or else after its file."""
    if path.suffix.lower() in concept_files.SUFFIXES and not isinstance(read_tree(path), list):
        return read_yaml(path, Concept), path.read_bytes()
    table = tables.read_table(path, _SIDES, optional=("prompt", "system"))
    tree = {"name": name or path.stem, **_contrast_from_table(table)}
    try:
        concept = Concept.model_validate(tree)
    except ValidationError as error:
        raise UserError(f"{path}: {first_fault(error)[1]}") from None
    if concept.pairs:
        example = {key: getattr(concept.pairs[0], key) for key in _PAIR_KEYS}
        table.describe("Each row is two replies to one prompt, and only the replies are averaged.", example)
    else:
        table.describe(
            "Each side is sent as a user's prompt, and read at its end. If they are replies, add a `prompt` column.",
            {side: table.rows[0][side] for side in _SIDES},
        )
    return concept, dump(tree)


def _contrast_from_table(table: tables.Table) -> dict[str, object]:
    """Decide whether a table holds pairs of replies or two sets of prompts, and refuse it if that is in doubt."""
    rows = table.rows
    marks = [mark for row in rows if (mark := pair_splitting.template_mark(row["positive"]))]
    if 2 * len(marks) > len(rows):
        raise UserError(
            f"{table.source}: the sides are whole chats already, with {marks[0]!r} in them. Give the user's message in "
            "a column `prompt`, and only the two replies as the sides."
        )
    if "prompt" not in table.columns:
        if unused := table.unused_text():
            raise UserError(
                f"{table.source} has a column `{unused[0]}`, and none called `prompt`. If the two sides reply to it, "
                "rename it to `prompt`. If they are prompts themselves, remove it."
            )
        said_to_be_prompts = tuple(table.columns[side][0] for side in _SIDES) == _PROMPT_SIDES
        sharing = sum(pair_splitting.shares_a_sentence(row["positive"], row["negative"]) for row in rows)
        if said_to_be_prompts or 2 * sharing < len(rows):
            if (heading := table.columns["positive"][0]) not in ("positive", "positive_prompt"):
                raise UserError(
                    f"{table.source}: `{heading}` holds replies, but no column `prompt` says what they reply to. Add "
                    "one. If the sides are prompts, call them `positive_prompt` and `negative_prompt`."
                )
            if "system" in table.columns:
                raise UserError(f"{table.source} has a system prompt, which goes only with a `prompt` and two replies.")
            return {"prompts": {side: [row[side] for row in rows] for side in _SIDES}}
        rows = [row | _question_and_answers(table, row) for row in rows]
    return {"pairs": [{key: row[key] for key in _PAIR_KEYS if key in row} for row in rows]}


def _question_and_answers(table: tables.Table, row: tables.Row) -> tables.Row:
    if not (split := pair_splitting.split_question(row["positive"], row["negative"])):
        raise UserError(
            f"{table.source}: the two sides begin with the same sentence, so each may be a question with its answer, "
            f"or a whole prompt. That can't be told of {row['positive'][:60]!r}. Move the question to a column "
            "`prompt`, or if they are prompts, call the columns `positive_prompt` and `negative_prompt`."
        )
    return dict(zip(("prompt", *_SIDES), split, strict=True))
