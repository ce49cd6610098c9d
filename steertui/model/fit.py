"""Choose a precision and a context limit that fit a machine together."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

from steertui.errors import UserError
from steertui.model import hardware
from steertui.model.catalog import ALIASES, Listed
from steertui.model.hardware import Machine
from steertui.model.setup import Choice, Dtype, Precision, Quantize
from steertui.text import size

# With each group's step and lowest value.
_BYTES = {"float32": 4, "bfloat16": 2, "float16": 2, "int8": 8.5 / 8, "int4": 4.5 / 8}
_ROWS = 4
_ENOUGH, _LEAST = 2048, 1024
"""Tokens of context. Precision is given up to get the first, and a model is refused without the second."""


@dataclass(frozen=True)
class Bulk:
    """What a model's need for memory depends on."""

    parameters: float
    tables: float
    """Of those, the ones in the embedding and the output layer."""
    cached: float
    """Numbers in the key-value cache, for each token of each row."""
    longest: int
    model_type: str = ""
    fusable: bool = False
    saved_bytes: int = 4

    @classmethod
    def guess(cls, parameters: float, name: str = "") -> "Bulk":
        """Before a download, from the proportions of common models."""
        return cls(parameters, 0.15 * parameters, math.sqrt(parameters), 8192, name.lower(), True, 2)


@dataclass(frozen=True)
class Fit:
    device: str
    precision: Precision
    fused: bool
    spread: tuple[int, ...]
    """Free bytes by GPU, if the model needs more than one."""
    fixed: float
    """Bytes for the weights and the activations."""
    per_token: float
    """Bytes of cache, in one row."""
    free: float
    context: int

    @property
    def fits(self) -> bool:
        return self.context > 0

    @property
    def memory(self) -> float:
        """With a short conversation."""
        return self.fixed + _ROWS * _LEAST * self.per_token


def choose(machine: Machine, bulk: Bulk, choice: Choice) -> Fit:
    """The most exact way that fits. If none does, the smallest, with a context of 0."""
    ways = list(_ways(machine, bulk, choice))
    # A limit that the user sets need only fit once: lanes share what they have all read.
    wishes = [(choice.context, _ROWS), (choice.context, 1)] if choice.context else [(_ENOUGH, _ROWS), (_LEAST, _ROWS)]
    for tokens, rows in wishes:
        for way in ways:
            room = (way.free - way.fixed) / way.per_token / rows
            if room < min(tokens, bulk.longest):
                continue
            if way.device == "mps" and choice.device.lower() == "auto" and way.precision.quantize != "none":
                # The CPU has the same memory, and kernels for quantized weights.
                return choose(hardware.inspect("cpu"), bulk, choice)
            limit = choice.context or (bulk.longest if room >= bulk.longest else 2 ** int(math.log2(room)))
            return replace(way, context=min(limit, bulk.longest))
    return ways[-1]


def require(machine: Machine, bulk: Bulk, choice: Choice, name: str) -> Fit:
    fit = choose(machine, bulk, choice)
    if fit.fits:
        return fit
    unasked = choose(machine, bulk, Choice(choice.model, choice.device))
    other = f"leave out --dtype, --quantize and --context (it fits in {unasked.precision}), " if unasked.fits else ""
    needed = max(fit.memory, fit.fixed + (choice.context or 0) * fit.per_token)
    raise UserError(
        f"{name} needs about {size(needed)} of memory in {fit.precision}, and {fit.device} has {size(fit.free)} "
        f"free. Close other programs, {other}or pick a smaller model such as {recommended(machine).alias}."
    )


def recommended(machine: Machine) -> Listed:
    """The largest ungated chat model that fits, and that writes fast enough to steer by hand."""
    aliases = {"cpu": ["qwen", "smol"] if machine.threads >= 8 else ["smol"]}
    for listed in (ALIASES[alias] for alias in aliases.get(machine.device, ["qwen8b", "qwen", "smol"])):
        fit = choose(machine, Bulk.guess(listed.parameters), Choice("", machine.device))
        if fit.fits and fit.precision.quantize in ("none", "int8" if machine.fused and machine.device != "cpu" else ""):
            return listed
    return ALIASES["tiny"]


def _ways(machine: Machine, bulk: Bulk, choice: Choice) -> Iterator[Fit]:
    """The most exact first. A `--dtype` alone asks for weights in that precision."""
    unset: list[Quantize] = ["none", "int8", "int4"] if choice.dtype == "auto" else ["none"]
    for quantize in unset if choice.quantize == "auto" else [choice.quantize]:
        for dtype in _dtypes(machine, bulk, quantize) if choice.dtype == "auto" else [choice.dtype]:
            for spread in dict.fromkeys([(), machine.spread]):
                fused = bulk.fusable and machine.fused and not choice.stock and not spread
                exact = min(_BYTES[dtype], bulk.saved_bytes) if fused else _BYTES[dtype]
                layers = exact if quantize == "none" else _BYTES[quantize]
                tables = _BYTES["int8"] if fused and quantize != "none" else exact
                weights = (bulk.parameters - bulk.tables) * layers + bulk.tables * tables
                fixed = 1.05 * weights + 0.5e9 * max(1, len(spread))
                free, per_token = sum(spread) or machine.free, bulk.cached * _BYTES[dtype]
                yield Fit(machine.device, Precision(dtype, quantize), fused, spread, fixed, per_token, free, 0)


def _dtypes(machine: Machine, bulk: Bulk, quantize: Quantize) -> list[Dtype]:
    if machine.device == "cpu":
        exact_is_cheap = quantize == "none" and (bulk.parameters < 1e9 or not machine.fast_bfloat16)
        return ["float32", "bfloat16"] if exact_is_cheap else ["bfloat16"]
    if machine.fast_bfloat16:
        return ["bfloat16"]
    # Gemma's activations overflow float16.
    return ["float32" if "gemma" in bulk.model_type else "float16"]
