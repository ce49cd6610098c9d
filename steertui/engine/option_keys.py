"""Read the options of a reply from the keys of a YAML file."""

from collections.abc import Callable
from typing import Annotated, Any, TypeVar

from pydantic import BaseModel, BeforeValidator, StringConstraints, create_model

from steertui.engine.options import OPTIONS, Option, Place, offered_in
from steertui.inputs.yaml_file import AnyCase

M = TypeVar("M", bound=BaseModel)


def with_option_keys(place: Place) -> Callable[[type[M]], type[M]]:
    """Make a decorator that adds a key to a file's model for each option of that place."""
    keys: dict[str, Any] = {name: (_key_type(option) | None, None) for name, option in offered_in(place).items()}
    return lambda model: create_model(model.__name__, __base__=model, **keys)


def given_options(file: BaseModel) -> dict[str, Any]:
    return file.model_dump(include=set(OPTIONS))


def _key_type(option: Option) -> Any:
    if option.parse:
        return Annotated[
            str, BeforeValidator(lambda typed: ",".join(map(str, typed)) if isinstance(typed, list) else typed)
        ]
    return Annotated[option.kind, StringConstraints(strip_whitespace=True) if option.kind is str else AnyCase]
