"""Make a new concept from what a user types into the app."""

from steertui.common import paths
from steertui.common.errors import UserError
from steertui.directions import concept_files, store
from steertui.directions.concept_reader import read_concept
from steertui.inputs.yaml_file import dump
from steertui.steering.direction import checked_name

_MAX_CHARACTERS = 500
_MAX_POLE_CHARACTERS = 10


def create(name: str, positive: str, negative: str, file: str) -> str:
    """Save a concept of the user's, from a concept file or else from two descriptions, and give its name."""
    if file.strip():
        path = paths.from_user(file.strip().strip("'\""))
        concept, text = read_concept(path, name.strip())
        name = checked_name(name.strip() or concept.name)
    else:
        name = checked_name(name)
        text = _yaml_from_descriptions(name, positive.strip().rstrip("."), negative.strip().rstrip("."))
    if name in concept_files.available() or name in store.imported_names():
        raise UserError(f"There is a direction called {name} already. Choose another name.")
    concept_files.save(name, text)
    return name


def _yaml_from_descriptions(name: str, positive: str, negative: str) -> bytes:
    if not positive or not negative:
        raise UserError("Describe both ends, or give a concept file.")
    if positive.casefold() == negative.casefold():
        raise UserError("The two descriptions are the same. Make them opposites.")
    if max(len(positive), len(negative)) > _MAX_CHARACTERS:
        raise UserError(f"A description has {_MAX_CHARACTERS} characters at most.")
    sides = {"positive": positive, "negative": negative}
    concept: dict[str, object] = {"name": name, "description": f"{positive}, against {negative}."}
    if max(len(positive), len(negative)) <= _MAX_POLE_CHARACTERS:
        concept["poles"] = sides
    concept["system"] = {side: _system_prompt(text) for side, text in sides.items()}
    return dump(concept)


def _system_prompt(description: str) -> str:
    return f"You are a character in a story. Every sentence you say is extremely: {description}."
