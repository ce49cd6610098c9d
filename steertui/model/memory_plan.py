"""Choose a precision and a context limit that fit a machine together."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

from steertui.common.errors import UserError
from steertui.common.text import size
from steertui.model import hardware
from steertui.model.catalog import ALIASES, CatalogEntry
from steertui.model.hardware import Machine
from steertui.model.setup import Dtype, LoadOptions, Precision, Quantize

# With each group's step and lowest value.
_BYTES = {"float32": 4, "bfloat16": 2, "float16": 2, "int8": 8.5 / 8, "int4": 4.5 / 8}
_ROWS = 4
_ENOUGH, _LEAST = 2048, 1024
"""Tokens of context. Precision is given up to get the first, and a model is refused without the second."""


@dataclass(frozen=True)
class ModelSize:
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
    def guess(cls, parameters: float, name: str = "") -> "ModelSize":
        """Before a download, from the proportions of common models."""
        return cls(parameters, 0.15 * parameters, math.sqrt(parameters), 8192, name.lower(), True, 2)


@dataclass(frozen=True)
class MemoryPlan:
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


def choose(machine: Machine, model_size: ModelSize, load_options: LoadOptions) -> MemoryPlan:
    """The most exact way that fits. If none does, the smallest, with a context of 0."""
    ways = list(_ways(machine, model_size, load_options))
    # A limit that the user sets need only fit once: lanes share what they have all read.
    wishes = (
        [(load_options.context, _ROWS), (load_options.context, 1)]
        if load_options.context
        else [(_ENOUGH, _ROWS), (_LEAST, _ROWS)]
    )
    for tokens, rows in wishes:
        for way in ways:
            room = (way.free - way.fixed) / way.per_token / rows
            if room < min(tokens, model_size.longest):
                continue
            if way.device == "mps" and load_options.device.lower() == "auto" and way.precision.quantize != "none":
                # The CPU has the same memory, and kernels for quantized weights.
                return choose(hardware.inspect("cpu"), model_size, load_options)
            limit = load_options.context or (
                model_size.longest if room >= model_size.longest else 2 ** int(math.log2(room))
            )
            return replace(way, context=min(limit, model_size.longest))
    return ways[-1]


def require(machine: Machine, model_size: ModelSize, load_options: LoadOptions, name: str) -> MemoryPlan:
    plan = choose(machine, model_size, load_options)
    if plan.fits:
        return plan
    unasked = choose(machine, model_size, LoadOptions(load_options.model, load_options.device))
    other = f"leave out --dtype, --quantize and --context (it fits in {unasked.precision}), " if unasked.fits else ""
    needed = max(plan.memory, plan.fixed + (load_options.context or 0) * plan.per_token)
    raise UserError(
        f"{name} needs about {size(needed)} of memory in {plan.precision}, and {plan.device} has {size(plan.free)} "
        f"free. Close other programs, {other}or pick a smaller model such as {recommended(machine).alias}."
    )


def recommended(machine: Machine) -> CatalogEntry:
    """The largest ungated chat model that fits, and that writes fast enough to steer by hand."""
    aliases = {"cpu": ["qwen", "smol"] if machine.threads >= 8 else ["smol"]}
    for listed in (ALIASES[alias] for alias in aliases.get(machine.device, ["qwen8b", "qwen", "smol"])):
        plan = choose(machine, ModelSize.guess(listed.parameters), LoadOptions("", machine.device))
        if plan.fits and plan.precision.quantize == "none":
            return listed
    return ALIASES["tiny"]


def _ways(machine: Machine, model_size: ModelSize, load_options: LoadOptions) -> Iterator[MemoryPlan]:
    """The most exact first. A `--dtype` alone asks for weights in that precision."""
    unset: list[Quantize] = ["none", "int8", "int4"] if load_options.dtype == "auto" else ["none"]
    for quantize in unset if load_options.quantize == "auto" else [load_options.quantize]:
        for dtype in _dtypes(machine, model_size, quantize) if load_options.dtype == "auto" else [load_options.dtype]:
            for spread in dict.fromkeys([(), machine.spread]):
                fused = model_size.fusable and machine.device == "cpu" and not load_options.force_transformers
                exact = min(_BYTES[dtype], model_size.saved_bytes) if fused else _BYTES[dtype]
                layers = exact if quantize == "none" else _BYTES[quantize]
                tables = _BYTES["int8"] if fused and quantize != "none" else exact
                weights = (model_size.parameters - model_size.tables) * layers + model_size.tables * tables
                fixed = 1.05 * weights + 0.5e9 * max(1, len(spread))
                free, per_token = sum(spread) or machine.free, model_size.cached * _BYTES[dtype]
                yield MemoryPlan(machine.device, Precision(dtype, quantize), fused, spread, fixed, per_token, free, 0)


def _dtypes(machine: Machine, model_size: ModelSize, quantize: Quantize) -> list[Dtype]:
    if machine.device == "cpu":
        exact_is_cheap = quantize == "none" and (model_size.parameters < 1e9 or not machine.fast_bfloat16)
        return ["float32", "bfloat16"] if exact_is_cheap else ["bfloat16"]
    if machine.fast_bfloat16:
        return ["bfloat16"]
    # Gemma's activations overflow float16.
    return ["float32" if "gemma" in model_size.model_type else "float16"]
