"""Check what a caller passes, so that bad input raises UserError."""

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any, TypeAlias

import msgspec
import numpy as np
from numpy.typing import NDArray

from steertui.common.errors import UserError, explain, unknown
from steertui.engine.options import OPTIONS, Options
from steertui.engine.record.events import Count
from steertui.steering.state import Setting, parse_wanted

Strengths: TypeAlias = Mapping[str, float | str]
StrPath: TypeAlias = str | os.PathLike[str]


@contextmanager
def as_user_errors() -> Iterator[None]:
    """Turn an OSError into a UserError, since a path that can't be read or written is bad input too."""
    try:
        yield
    except OSError as error:
        raise UserError(explain(error)) from error


def checked(name: str, value: object, kind: Any) -> Any:
    """Convert an argument to a plain value of the type that it should have. NumPy's and pandas' will do."""
    if hasattr(value, "tolist"):
        value = value.tolist()
    elif isinstance(value, list | tuple | range):
        value = [item.item() if isinstance(item, np.generic) else item for item in value]
    try:
        for text in value if isinstance(value, list) else [value]:
            if isinstance(text, str):
                text.encode()
        return msgspec.convert(value, kind)
    except (msgspec.ValidationError, UnicodeEncodeError) as error:
        raise UserError(f"Bad value for {name}: {error}.") from None


def checked_path(name: str, value: object) -> str:
    path = os.fspath(value) if isinstance(value, os.PathLike) else value
    if not isinstance(path, str) or not path.strip() or "\0" in path:
        raise UserError(f"Bad value for {name}: give a name or a path, not {value!r}.")
    return path


def checked_settings(name: str, strengths: object) -> dict[str, Setting | None]:
    given = checked(name, strengths, dict[str, Any])
    return {fader.strip().lower(): parse_wanted(str(setting)) for fader, setting in given.items()}


def checked_texts(name: str, texts: object) -> list[str]:
    result: list[str] = checked(name, texts, list[str])
    if not result or not all(result):
        raise UserError(f"Bad value for {name}: give one text or more, and no empty one.")
    return result


def checked_moves(at: object) -> dict[int, dict[str, Setting | None]]:
    moves = checked("at", {} if at is None else at, dict[Any, Any])
    return {
        checked("a token in `at`", token, Count): checked_settings(f"at[{token}]", move)
        for token, move in moves.items()
    }


def checked_options(defaults: Options, given: Mapping[str, object]) -> Options:
    if unknown_options := given.keys() - OPTIONS.keys():
        raise unknown("option", min(unknown_options), OPTIONS)
    kinds = {name: str | option.kind if option.parse else option.kind for name, option in OPTIONS.items()}
    return defaults.requested(**{name: checked(name, value, kinds[name] | None) for name, value in given.items()})


def checked_array(name: str, value: Any) -> NDArray[np.float32]:
    """Take a list, a NumPy array, or a PyTorch tensor on any device."""
    try:
        with np.errstate(over="ignore"):
            array = np.array(value.detach().cpu().float().numpy() if hasattr(value, "detach") else value, np.float32)
    except (TypeError, ValueError):
        raise UserError(f"Bad value for {name}: give an array of numbers.") from None
    if not np.isfinite(array).all():
        raise UserError(f"Bad value for {name}: it holds NaN or infinity.")
    return array


def checked_rows(name: str, value: Any) -> list[tuple[str, object]]:
    """List a data frame's rows, or a list's, each with its place."""
    rows = checked(name, value.to_dict("records") if hasattr(value, "columns") else value, list[dict[str, Any]])
    return [(f"row {number}", {key: _cell(cell) for key, cell in row.items()}) for number, row in enumerate(rows, 1)]


def _cell(cell: object) -> object:
    """A data frame has NaN for an empty cell."""
    return ("" if cell != cell else str(cell)) if type(cell) in (int, float) else cell
