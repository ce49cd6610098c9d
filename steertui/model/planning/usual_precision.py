"""Make the same command choose the same precision at every start.

The first start takes the most exact precision that fits into the free memory, and records it in the data folder.
Directions are stored by precision, so a later start that chose another would seem to have lost them.
"""

import hashlib
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Literal

import msgspec

from steertui.common import files, paths
from steertui.common.errors import UserError
from steertui.common.text import size
from steertui.model.planning import memory_plan
from steertui.model.planning.hardware import Machine
from steertui.model.planning.memory_plan import MemoryPlan, ModelSize
from steertui.model.setup import LoadOptions, Precision
from steertui.model.sources.catalog import short_name


class _Record(msgspec.Struct):
    version: Literal[1]
    model: str
    precision: Precision


def plan(name: str, machine: Machine, model_size: ModelSize, options: LoadOptions) -> MemoryPlan:
    """Give a plan in the recorded precision if there is one, and refuse if that doesn't fit now."""
    if not (usual := recorded(name, machine, options)):
        return memory_plan.require(machine, model_size, options, short_name(name))
    as_usual = replace(options, dtype=usual.dtype, quantize=usual.quantize)
    with suppress(UserError):
        return memory_plan.require(machine, model_size, as_usual, short_name(name))
    smaller = memory_plan.require(machine, model_size, options, short_name(name)).precision
    needed = memory_plan.choose(machine, model_size, as_usual)
    flag = f"--dtype {smaller.dtype}" if smaller.quantize == "none" else f"--quantize {smaller.quantize}"
    raise UserError(
        f"{short_name(name)} has run here in {usual}, and its directions are stored for that. It needs about "
        f"{size(needed.memory)}, and {needed.device} has {size(needed.free)} free. Close other programs, or add "
        f"{flag}, which fits and has directions of its own."
    )


def recorded(name: str, machine: Machine, options: LoadOptions) -> Precision | None:
    try:
        return msgspec.json.decode(_path(name, machine, options).read_bytes(), type=_Record).precision
    except (OSError, msgspec.DecodeError):
        return None


def record(name: str, machine: Machine, options: LoadOptions, precision: Precision) -> None:
    path = _path(name, machine, options)
    if "auto" in (options.dtype, options.quantize) and not path.exists():
        with suppress(UserError):  # A read-only data folder can still run a model.
            files.replace(path, msgspec.json.encode(_Record(1, name, precision)))


def _path(name: str, machine: Machine, options: LoadOptions) -> Path:
    command = repr((name, options.revision, machine.device, options.dtype, options.quantize, options.context))
    return paths.home() / "precisions" / f"{hashlib.sha256(command.encode()).hexdigest()[:24]}.json"
