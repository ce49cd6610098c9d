"""Read and update a JSON file that carries the version of its format. One that doesn't open is never written over."""

from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

import msgspec

from steertui.common import files
from steertui.common.errors import UserError

S = TypeVar("S", bound=msgspec.Struct)

_MAX_BYTES = 10_000_000


class _Version(msgspec.Struct):
    format: int


def read(path: Path, empty: S, newest: int) -> S:
    """Return the file's content, or `empty` if there is no file."""
    if not path.exists():
        return empty
    text = files.read_text(path, _MAX_BYTES)
    try:
        if not 1 <= (version := msgspec.json.decode(text, type=_Version).format) <= newest:
            raise UserError(f"{path} has format {version}, and this steertui reads up to {newest}. Upgrade steertui.")
        return msgspec.json.decode(text, type=type(empty))
    except (msgspec.DecodeError, RecursionError) as error:
        raise UserError(f"{path} is damaged ({error}). Mend it, or move it away to start again.") from None


def update(path: Path, empty: S, newest: int, change: Callable[[S], S]) -> S:
    """Apply `change` to what the file holds now, and give the result. No other process writes in between."""
    with files.locked(path):
        changed = change(read(path, empty, newest))
        files.replace(path, msgspec.json.format(msgspec.json.encode(changed)) + b"\n")
    return changed
