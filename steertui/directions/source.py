"""Get a concept from its name, its YAML file, or a table of contrast pairs."""

from pathlib import Path

import yaml
from pydantic import ValidationError

from steertui import paths, tables
from steertui.directions import concepts
from steertui.directions.concept import Concept
from steertui.errors import UserError, unknown
from steertui.yamlfile import first_fault, read_tree, read_yaml

_LIKE_PROMPT = ("question", "questions", "instruction", "input", "query", "message", "user")


def find_concept(typed: str, folder: Path = Path()) -> tuple[Concept, bytes]:
    """The concept that a user names, and the YAML that would keep it. A relative path starts at `folder`."""
    known, name, path = concepts.available(), typed.strip().lower(), folder / paths.typed(typed.strip())
    if name in known and not path.is_file():
        return read_yaml(known[name], Concept).model_copy(update={"name": name}), known[name].read_bytes()
    if not path.suffix and not path.is_file():
        raise unknown("concept", typed, known)
    return read_concept(path)


def read_concept(path: Path, name: str = "") -> tuple[Concept, bytes]:
    """A table is named `name`, or after its file. Without a `prompt` column, its two sides are sets of prompts."""
    if path.suffix.lower() in concepts.SUFFIXES and not isinstance(read_tree(path), list):
        return read_yaml(path, Concept), path.read_bytes()
    sides = ("positive", "negative")
    rows = tables.read_rows(path, sides, optional=("prompt",))
    tree: dict[str, object] = {"name": name or path.stem}
    if rows[0].get("prompt"):
        tree["pairs"] = [{key: row[key] for key in ("prompt", *sides)} for row in rows]
    elif asking := [it for it in _LIKE_PROMPT if rows[0].get(it)]:
        raise UserError(
            f"{path} has a column `{asking[0]}`, and none called `prompt`. If the two sides reply to it, rename it to "
            "`prompt`. If they are prompts themselves, remove it."
        )
    else:
        tree["prompts"] = {side: [row[side] for row in rows] for side in sides}
    try:
        return Concept.model_validate(tree), yaml.safe_dump(tree, allow_unicode=True, sort_keys=False).encode()
    except ValidationError as error:
        raise UserError(f"{path}: {first_fault(error)[1]}") from None
