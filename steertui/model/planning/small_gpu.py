"""Decide what becomes of a model that has to be quantized on a machine with a GPU.

steertui's quantized kernels are for the CPU. llama.cpp has them for every GPU, so the publisher's GGUF comes first.
"""

from steertui.common import notices
from steertui.common.errors import UserError
from steertui.model.backends.llama import installation
from steertui.model.planning import hardware, memory_plan, usual_precision
from steertui.model.planning.hardware import Machine
from steertui.model.planning.memory_plan import MemoryPlan, ModelSize
from steertui.model.setup import LoadOptions, Precision
from steertui.model.sources.catalog import entry_of, short_name


class UseGguf(Exception):
    """This GGUF is to be loaded in the model's place."""

    def __init__(self, name: str) -> None:
        self.name = name


def use_gguf_if_decided(name: str, machine: Machine, options: LoadOptions) -> None:
    """Raise `UseGguf` if --quantize or an earlier start calls for it. That needs no file of the model, and no hub."""
    if machine.device != "cpu":
        usual = usual_precision.recorded(name, machine, options)
        _use_gguf(name, machine, options, usual or Precision(options.dtype, options.quantize))


def plan(name: str, machine: Machine, model_size: ModelSize, options: LoadOptions) -> MemoryPlan:
    """Give a plan that PyTorch can run well, or raise `UseGguf`."""
    if machine.device == "cpu":
        return usual_precision.plan(name, machine, model_size, options)
    if memory_plan.choose(machine, model_size, options).spread:  # So far, the other GPUs were taken to be empty.
        machine = hardware.measure_every_gpu(machine)
    on_gpu, any_device = memory_plan.choose(machine, model_size, options), options.device.lower() == "auto"
    precision = usual_precision.recorded(name, machine, options) or on_gpu.precision
    # A Mac's CPU has the same memory as its GPU, and may use more of it.
    if precision.quantize == "none" and (on_gpu.fits or not (machine.device == "mps" and any_device)):
        return usual_precision.plan(name, machine, model_size, options)
    _use_gguf(name, machine, options, precision)
    if not any_device:
        raise UserError(
            f"{short_name(name)} would have to be quantized, and only the CPU runs that. {_advice(name, machine)}"
        )
    on_cpu = usual_precision.plan(name, hardware.inspect("cpu"), model_size, options)
    if precision.quantize != "none":  # Otherwise a start with more free memory would seem to have lost its directions.
        usual_precision.record(name, machine, options, precision)
    notices.show(f"{short_name(name)} runs on the CPU, in {on_cpu.precision}. {_advice(name, machine)}")
    return on_cpu


def _use_gguf(name: str, machine: Machine, options: LoadOptions, precision: Precision) -> None:
    """Raise `UseGguf` if the precision is quantized, the publisher has a GGUF, and llama.cpp can use the GPU."""
    entry = entry_of(name)
    if precision.quantize in ("int8", "int4") and entry and entry.gguf and installation.reaches_a_gpu():
        gguf = f"{entry.gguf}:{entry.gguf_precisions[0 if precision.quantize == 'int8' else -1]}"
        usual_precision.record(name, machine, options, precision)
        notices.show(f"{short_name(name)} has to be quantized here, so its publisher's {gguf} runs in its place.")
        raise UseGguf(gguf)


def _advice(name: str, machine: Machine) -> str:
    entry = entry_of(name)
    model = f"{entry.alias}:{entry.gguf_precisions[-1]}" if entry and entry.gguf else "REPO:Q4_K_M"
    if installation.reaches_a_gpu():
        return f"To run it quantized on the GPU, name a GGUF of it: --model {model}"
    return f"The GPU runs a GGUF of it, as --model {model}. That needs {installation.advice(machine.device)}"
