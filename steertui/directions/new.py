"""Make a new concept from what a user types into the app."""

from steertui import paths
from steertui.directions import concepts, store
from steertui.directions.direction import checked_name
from steertui.directions.source import read_concept
from steertui.errors import UserError
from steertui.yamlfile import dump

_MAX_CHARACTERS = 500
_MAX_POLE = 10


def create(name: str, positive: str, negative: str, file: str) -> str:
    """Save a concept of the user's, from a concept file or else from two descriptions. Gives its name."""
    if file.strip():
        path = paths.typed(file.strip().strip("'\""))
        concept, text = read_concept(path, name.strip())
        name = checked_name(name.strip() or concept.name)
    else:
        name = checked_name(name)
        text = _described(name, positive.strip().rstrip("."), negative.strip().rstrip("."))
    if name in concepts.available() or name in store.brought_names():
        raise UserError(f"There is a direction called {name} already. Choose another name.")
    concepts.keep(name, text)
    return name


def _described(name: str, positive: str, negative: str) -> bytes:
    if not positive or not negative:
        raise UserError("Describe both ends, or give a concept file.")
    if positive.casefold() == negative.casefold():
        raise UserError("The two descriptions are the same. Make them opposites.")
    if max(len(positive), len(negative)) > _MAX_CHARACTERS:
        raise UserError(f"A description has {_MAX_CHARACTERS} characters at most.")
    sides = {"positive": positive, "negative": negative}
    concept: dict[str, object] = {"name": name, "description": f"{positive}, against {negative}."}
    if max(len(positive), len(negative)) <= _MAX_POLE:
        concept["poles"] = sides
    concept["system"] = {side: _system_prompt(text) for side, text in sides.items()}
    return dump(concept)


def _system_prompt(description: str) -> str:
    return f"You are a character in a story. Every sentence you say is extremely: {description}."
