"""Flags that several commands share."""

from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Annotated, TypeAlias

from cyclopts import Parameter

from steertui.directions import concepts
from steertui.directions.direction import checked_name
from steertui.engine.state import Setting, parse_assignment
from steertui.errors import UserError, unknown
from steertui.model import setup

_MODEL = Parameter(help="An alias (tiny, smol, qwen8b, ...), a hub id or a folder.")
Model: TypeAlias = Annotated[str, _MODEL]
AnyModel: TypeAlias = Annotated[str | None, _MODEL]
Device: TypeAlias = Annotated[str, Parameter(help="auto, cpu, mps, cuda or cuda:N.")]
Dtype: TypeAlias = Annotated[setup.Dtype, Parameter(help="The precision.")]
System: TypeAlias = Annotated[str, Parameter(help="The system prompt.", show_default=False)]
Directions: TypeAlias = Annotated[
    Sequence[str],
    Parameter(help="NAME, or NAME=PATH for a direction or concept file. Repeatable.", show_default=False),
]
Control: TypeAlias = Annotated[Path | None, Parameter(help="A control file to apply and watch.")]
Json: TypeAlias = Annotated[bool, Parameter(help="Print one JSON object.", show_default=False)]


def extra_faders(typed: Sequence[str]) -> dict[str, Path | None]:
    """What `--direction` names, checked before any model loads."""
    faders: dict[str, Path | None] = {}
    for it in typed:
        name, equals, where = it.partition("=")
        name, path = checked_name(name), Path(where).expanduser() if equals else None
        if path and not path.is_file():
            raise UserError(f"--direction {it}: {path} is not a file.")
        if path:
            concepts.remember(name)
        elif name not in concepts.available():
            raise unknown("direction", name, concepts.available())
        faders[name] = path
    return faders


def settings(typed: Sequence[str], known: Collection[str]) -> dict[str, Setting]:
    parsed = dict(map(parse_assignment, typed))
    for name in parsed:
        if name not in known:
            raise unknown("direction", name, known)
    return parsed
