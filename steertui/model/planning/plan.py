"""Decide what a load runs, on which device and in which precision. Planning shows nothing and stores nothing."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import TypeAlias

from steertui.common.text import size
from steertui.model.backends.llama import installation
from steertui.model.planning import hardware, memory_fit, usual_precision
from steertui.model.planning.hardware import Machine
from steertui.model.planning.memory_fit import Fit
from steertui.model.planning.model_size import ModelSize, estimate
from steertui.model.setup import LoadOptions, Precision
from steertui.model.sources.catalog import entry_of, short_name
from steertui.model.sources.checkpoint import TransformersSource
from steertui.model.sources.gguf_files import GgufSource
from steertui.model.sources.source import Source


@dataclass(frozen=True, kw_only=True)
class _Plan:
    notice: str = ""
    refusal: str = ""
    """Why the model can't be loaded, if it can't."""
    choices: dict[str, Precision] = field(default_factory=dict)
    """The precision to record for each device, so that later starts choose the same."""


@dataclass(frozen=True)
class GgufPlan(_Plan):
    """llama.cpp runs the file as it is. `gguf_placement.py` divides its layers once its header can be read."""

    source: GgufSource


@dataclass(frozen=True)
class TorchPlan(_Plan):
    source: TransformersSource
    size: ModelSize
    fit: Fit


Plan: TypeAlias = GgufPlan | TorchPlan


def plan_load(
    source: Source, options: LoadOptions, measure: Callable[[TransformersSource], ModelSize] = estimate
) -> Plan:
    """`measure` is called only if the model's size matters. The default one downloads nothing."""
    if isinstance(source, GgufSource):
        notice = "A GGUF file has its own precision, so --dtype and --quantize are not used."
        return GgufPlan(source, notice="" if options.dtype == options.quantize == "auto" else notice)
    machine = hardware.inspect(options.device)
    usual = usual_precision.recorded(source.name, machine.device, options)
    if gguf := _publishers_gguf(source, machine, usual or Precision(options.dtype, options.quantize)):
        return gguf
    plan = _plan_on(machine, source, measure(source), options)
    precision, any_device = plan.fit.precision, options.device.lower() == "auto"
    quantized = precision.quantize != "none"
    # A Mac's CPU has the same memory as its GPU, and may use more of it.
    outgrows_mac = machine.device == "mps" and any_device and not memory_fit.choose(machine, plan.size, options).fits
    if machine.device == "cpu" or not (quantized or outgrows_mac):
        return plan

    # steertui's quantized kernels are for the CPU. llama.cpp has them for every GPU, so it comes first.
    if gguf := _publishers_gguf(source, machine, precision):
        return gguf
    name, advice = short_name(source.name), _gpu_advice(source, machine)
    if not any_device:
        return replace(plan, refusal=f"{name} would have to be quantized, and only the CPU runs that. {advice}")
    on_cpu = _plan_on(hardware.inspect("cpu"), source, plan.size, options)
    # Without the GPU's choice, a start with more free memory would seem to have lost its directions.
    choices = on_cpu.choices | (plan.choices if quantized else {})
    return replace(on_cpu, choices=choices, notice=f"{name} runs on the CPU, in {on_cpu.fit.precision}. {advice}")


def _plan_on(machine: Machine, source: TransformersSource, model_size: ModelSize, options: LoadOptions) -> TorchPlan:
    """Plan for one device, in the recorded precision if there is one."""
    usual = usual_precision.recorded(source.name, machine.device, options)
    wanted = replace(options, dtype=usual.dtype, quantize=usual.quantize) if usual else options
    fit = memory_fit.choose(machine, model_size, wanted)
    if fit.spread and not model_size.guessed:  # So far, the other GPUs were taken to be empty.
        fit = memory_fit.choose(hardware.measure_every_gpu(machine), model_size, wanted)
    refusal = _refusal(short_name(source.name), fit, model_size, options)
    return TorchPlan(source, model_size, fit, refusal=refusal, choices={machine.device: fit.precision})


def _refusal(name: str, fit: Fit, model_size: ModelSize, options: LoadOptions) -> str:
    if fit.precision.quantize != "none" and not model_size.quantizable:
        return f"Most of {name}'s weights are in experts, which can't be quantized. Leave out --quantize."
    if fit.fits:
        return ""
    machine = fit.machine
    smallest = memory_fit.choose(machine, model_size, options)
    if smallest.fits:  # Only the recorded precision is too large.
        dtype, quantize = smallest.precision.dtype, smallest.precision.quantize
        flag = f"--dtype {dtype}" if quantize == "none" else f"--quantize {quantize}"
        return (
            f"{name} has run here in {fit.precision}, and its directions are stored for that. It needs about "
            f"{size(fit.memory)}, and {machine.device} has {size(fit.free)} free. Close other programs, or add "
            f"{flag}, which fits and has directions of its own."
        )
    default = memory_fit.choose(machine, model_size, LoadOptions(options.model))
    advice = f"leave out --dtype, --quantize and --context (it fits in {default.precision}), " if default.fits else ""
    needed = max(smallest.memory, smallest.fixed + (options.context or 0) * smallest.per_token)
    return (
        f"{name} needs about {size(needed)} of memory in {smallest.precision}, and {machine.device} has "
        f"{size(smallest.free)} free. Close other programs, {advice}or pick a smaller model such as "
        f"{memory_fit.recommended(machine).alias}."
    )


def _publishers_gguf(source: TransformersSource, machine: Machine, precision: Precision) -> GgufPlan | None:
    """Plan the publisher's GGUF in place of a quantized model on a GPU, if there is one and llama.cpp has the GPU."""
    entry = entry_of(source.name)
    quantized_on_gpu = machine.device != "cpu" and precision.quantize in ("int8", "int4")
    if not (quantized_on_gpu and entry and entry.gguf and installation.reaches_a_gpu()):
        return None
    gguf = f"{entry.gguf}:{entry.gguf_precisions[0 if precision.quantize == 'int8' else -1]}"
    notice = f"{short_name(source.name)} has to be quantized here, so its publisher's {gguf} runs in its place."
    return GgufPlan(GgufSource(gguf, "hub"), notice=notice, choices={machine.device: precision})


def _gpu_advice(source: TransformersSource, machine: Machine) -> str:
    entry = entry_of(source.name)
    model = f"{entry.alias}:{entry.gguf_precisions[-1]}" if entry and entry.gguf else "REPO:Q4_K_M"
    if installation.reaches_a_gpu():
        return f"To run it quantized on the GPU, name a GGUF of it: --model {model}"
    return f"The GPU runs a GGUF of it, as --model {model}. That needs {installation.advice(machine.device)}"
