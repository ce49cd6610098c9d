"""Choose a precision and a context limit that fit a machine together."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

from steertui.common.errors import UserError
from steertui.common.text import size
from steertui.model.planning import context_limit, hardware
from steertui.model.planning.context_limit import GOOD_TOKENS, LANES
from steertui.model.planning.hardware import Machine
from steertui.model.setup import Dtype, LoadOptions, Precision, Quantize
from steertui.model.sources.catalog import ALIASES, CatalogEntry

# These are bytes per weight. A quantized weight also pays its share of its group's step and lowest value.
_BYTES = {"float32": 4, "bfloat16": 2, "float16": 2, "int8": 8.5 / 8, "int4": 4.5 / 8}
_MIN_CONTEXT = 1024
"""Precision is given up to reach `GOOD_TOKENS`, and a model is refused without this many."""


@dataclass(frozen=True)
class ModelSize:
    """The facts about a model that decide how much memory it needs."""

    parameters: float
    table_parameters: float
    """How many of the parameters are in the embedding and the output layer."""
    cached: float
    """How many numbers the key-value cache holds for each token of each row."""
    max_context: int
    model_type: str = ""
    fusable: bool = False
    saved_bytes: int = 4
    expert_parameters: float = 0
    """How many of the parameters are in a mixture's experts, which can't be quantized."""

    @property
    def quantizable(self) -> bool:
        return self.expert_parameters < self.parameters / 2

    @classmethod
    def guess(cls, parameters: float, name: str = "") -> "ModelSize":
        """Estimate the size before a download, from the proportions of common models."""
        return cls(parameters, 0.15 * parameters, math.sqrt(parameters), 8192, name.lower(), True, 2)


@dataclass(frozen=True)
class MemoryPlan:
    device: str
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
        """Give the bytes that are needed with a short conversation."""
        return self.fixed + LANES * _MIN_CONTEXT * self.per_token


def choose(machine: Machine, model_size: ModelSize, options: LoadOptions) -> MemoryPlan:
    """Give the most exact plan that fits. If none does, give the smallest, with a context of 0.

    A quantized plan for a GPU only says how far the model has to shrink there. `small_gpu.py` decides what runs it.
    """
    plans = list(_candidates(machine, model_size, options))
    # A limit that the user sets need only fit in one row: lanes share the cache of the tokens that they all have.
    if options.context:
        targets = [(options.context, LANES), (options.context, 1)]
    else:
        targets = [(GOOD_TOKENS, LANES), (_MIN_CONTEXT, LANES)]
    for tokens, rows in targets:
        for plan in plans:
            room = (plan.free - plan.fixed) / plan.per_token / rows
            if room < min(tokens, model_size.max_context):
                continue
            return replace(plan, context=context_limit.within(room, model_size.max_context, options.context))
    return plans[-1]


def require(machine: Machine, model_size: ModelSize, options: LoadOptions, name: str) -> MemoryPlan:
    if options.quantize not in ("auto", "none") and not model_size.quantizable:
        raise UserError(f"Most of {name}'s weights are in experts, which can't be quantized. Leave out --quantize.")
    plan = choose(machine, model_size, options)
    if plan.spread:
        machine = hardware.measure_every_gpu(machine)
        plan = choose(machine, model_size, options)
    if plan.fits:
        return plan
    default = choose(machine, model_size, LoadOptions(options.model, options.device))
    advice = f"leave out --dtype, --quantize and --context (it fits in {default.precision}), " if default.fits else ""
    needed = max(plan.memory, plan.fixed + (options.context or 0) * plan.per_token)
    raise UserError(
        f"{name} needs about {size(needed)} of memory in {plan.precision}, and {plan.device} has {size(plan.free)} "
        f"free. Close other programs, {advice}or pick a smaller model such as {recommended(machine).alias}."
    )


def recommended(machine: Machine) -> CatalogEntry:
    """Give the largest ungated chat model that fits, and that generates fast enough to steer by hand."""
    cpu_aliases = ["qwen", "smol"] if machine.threads >= 8 else ["smol"]
    for alias in cpu_aliases if machine.device == "cpu" else ["qwen8b", "qwen", "smol"]:
        plan = choose(machine, ModelSize.guess(ALIASES[alias].parameters), LoadOptions("", machine.device))
        if plan.fits and plan.precision.quantize == "none":
            return ALIASES[alias]
    return ALIASES["tiny"]


def _candidates(machine: Machine, model_size: ModelSize, options: LoadOptions) -> Iterator[MemoryPlan]:
    """Yield the plans that the options allow, most exact first. `--dtype` alone asks for weights in that precision."""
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
                yield MemoryPlan(machine.device, Precision(dtype, quantize), fused, spread, fixed, per_token, free, 0)


def _dtypes(machine: Machine, model_size: ModelSize, quantize: Quantize) -> list[Dtype]:
    if machine.device == "cpu":
        exact_is_cheap = quantize == "none" and (model_size.parameters < 1e9 or not machine.fast_bfloat16)
        return ["float32", "bfloat16"] if exact_is_cheap else ["bfloat16"]
    if machine.fast_bfloat16:
        return ["bfloat16"]
    # Gemma's activations overflow float16.
    return ["float32" if "gemma" in model_size.model_type else "float16"]
