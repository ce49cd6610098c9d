"""Make the same command choose the same precision at every start.

The first start takes the most exact precision that fits into the free memory, and records it in the data folder.
Directions are stored by precision, so a later start that chose another would seem to have lost them.
"""

import hashlib
from contextlib import suppress
from pathlib import Path
from typing import Literal

import msgspec

from steertui.common import files, paths
from steertui.common.errors import UserError
from steertui.model.setup import LoadOptions, Precision


class _Record(msgspec.Struct):
    version: Literal[1]
    model: str
    precision: Precision


def recorded(name: str, device: str, options: LoadOptions) -> Precision | None:
    try:
        return msgspec.json.decode(_path(name, device, options).read_bytes(), type=_Record).precision
    except (OSError, msgspec.DecodeError):
        return None


def record(name: str, device: str, options: LoadOptions, precision: Precision) -> None:
    path = _path(name, device, options)
    if "auto" in (options.dtype, options.quantize) and not path.exists():
        with suppress(UserError):  # A read-only data folder can still run a model.
            files.replace(path, msgspec.json.encode(_Record(1, name, precision)))


def _path(name: str, device: str, options: LoadOptions) -> Path:
    command = repr((name, options.revision, device, options.dtype, options.quantize, options.context))
    return paths.home() / "precisions" / f"{hashlib.sha256(command.encode()).hexdigest()[:24]}.json"
