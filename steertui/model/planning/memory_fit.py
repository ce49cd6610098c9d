"""Choose a precision and a context limit that fit a machine together."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

from steertui.model.planning.hardware import Machine
from steertui.model.planning.model_size import ModelSize, guess
from steertui.model.setup import Dtype, LoadOptions, Precision, Quantize
from steertui.model.sources.catalog import ALIASES, CatalogEntry

LANES = 4
"""Memory is planned for a reply with this many lanes, each of which has a row of the cache."""
GOOD_TOKENS = 2048
"""The context that a fit aims for."""
# These are bytes per weight. A quantized weight also pays its part of its group's step and lowest value.
_BYTES = {"float32": 4, "bfloat16": 2, "float16": 2, "int8": 8.5 / 8, "int4": 4.5 / 8}
_MIN_CONTEXT = 1024
"""Precision is given up to reach `GOOD_TOKENS`, and a model is refused without this many."""


@dataclass(frozen=True)
class Fit:
    machine: Machine
    precision: Precision
    fused: bool
    spread: tuple[int, ...]
    """The free bytes of each GPU, if the model needs more than one."""
    fixed: float
    """The bytes for the weights and the activations."""
    per_token: float
    """The bytes of cache for one token of one row."""
    free: float
    context: int

    @property
    def fits(self) -> bool:
        return self.context > 0

    @property
    def memory(self) -> float:
        """Count the bytes that are needed with a short conversation."""
        return self.fixed + LANES * _MIN_CONTEXT * self.per_token


def choose(machine: Machine, model_size: ModelSize, options: LoadOptions) -> Fit:
    """Choose the most exact candidate that fits. If none does, choose the smallest, with a context of 0."""
    candidates = list(_candidates(machine, model_size, options))
    # A limit that the user sets need only fit in one row: lanes share the cache of the tokens that they all have.
    if options.context:
        targets = [(options.context, LANES), (options.context, 1)]
    else:
        targets = [(GOOD_TOKENS, LANES), (_MIN_CONTEXT, LANES)]
    for tokens, rows in targets:
        for fit in candidates:
            room = (fit.free - fit.fixed) / fit.per_token / rows
            if room < min(tokens, model_size.max_context):
                continue
            return replace(fit, context=context_within(room, model_size.max_context, options.context))
    return candidates[-1]


def context_within(room: float, longest: int, asked: int | None) -> int:
    """Return the asked limit, or else the largest power of two within `room` tokens. `longest` is the model's own."""
    affordable = longest if room >= longest else 1 << int(math.log2(room))
    return min(asked or affordable, longest)


def recommended(machine: Machine) -> CatalogEntry:
    """Pick the largest ungated chat model that fits, and that generates fast enough to steer by hand."""
    cpu_aliases = ["qwen", "smol"] if machine.threads >= 8 else ["smol"]
    for alias in cpu_aliases if machine.device == "cpu" else ["qwen8b", "qwen", "smol"]:
        fit = choose(machine, guess(ALIASES[alias].repo), LoadOptions("", machine.device))
        if fit.fits and fit.precision.quantize == "none":
            return ALIASES[alias]
    return ALIASES["tiny"]


def _candidates(machine: Machine, model_size: ModelSize, options: LoadOptions) -> Iterator[Fit]:
    """Yield those that the options allow, most exact first. `--dtype` alone asks for weights in that precision."""
    fused = model_size.fusable and machine.device == "cpu" and not options.force_transformers
    layer_parameters = model_size.parameters - model_size.table_parameters - model_size.expert_parameters
    may_quantize = options.dtype == "auto" and model_size.quantizable
    automatic: list[Quantize] = ["none", "int8", "int4"] if may_quantize else ["none"]
    for quantize in automatic if options.quantize == "auto" else [options.quantize]:
        for dtype in _dtypes(machine, model_size, quantize) if options.dtype == "auto" else [options.dtype]:
            for spread in [(), machine.spread] if machine.spread else [()]:
                as_saved = machine.device == "cpu" and (fused or quantize == "none")
                exact_bytes = min(_BYTES[dtype], model_size.saved_bytes) if as_saved else _BYTES[dtype]
                layer_bytes = exact_bytes if quantize == "none" else _BYTES[quantize]
                table_bytes = _BYTES["int8"] if fused and quantize != "none" else exact_bytes
                weights = layer_parameters * layer_bytes + model_size.table_parameters * table_bytes
                weights += model_size.expert_parameters * _BYTES[dtype]
                fixed = 1.05 * weights + 0.5e9 * max(1, len(spread))
                free, per_token = sum(spread) or machine.free, model_size.cached * _BYTES[dtype]
                yield Fit(machine, Precision(dtype, quantize), fused, spread, fixed, per_token, free, 0)


def _dtypes(machine: Machine, model_size: ModelSize, quantize: Quantize) -> list[Dtype]:
    if machine.device == "cpu":
        exact_is_cheap = quantize == "none" and (model_size.parameters < 1e9 or not machine.fast_bfloat16)
        return ["float32", "bfloat16"] if exact_is_cheap else ["bfloat16"]
    if machine.fast_bfloat16:
        return ["bfloat16"]
    # Gemma's activations overflow float16.
    return ["float32" if "gemma" in model_size.model_type else "float16"]
