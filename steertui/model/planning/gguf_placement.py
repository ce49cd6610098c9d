"""Choose the GPUs for a GGUF model, and how many of its layers go there."""

from collections.abc import Sequence
from dataclasses import dataclass

from steertui.common.errors import UserError
from steertui.common.text import size
from steertui.model.backends.llama.installation import BUILD_FLAGS, command
from steertui.model.backends.llama.messages import Device

RESERVE = 0.5e9
"""The bytes to leave on each device for the passes."""


@dataclass(frozen=True)
class Placement:
    gpus: tuple[Device, ...]
    fraction_on_gpus: float
    gpu_layers: int
    """How many layers go to the GPUs, counting the output layer. With -1 they all do."""
    free: float
    """The bytes that are left for the cache."""

    @property
    def device(self) -> str:
        """Name the device as `--device` does."""
        return self.gpus[0].name.partition(":")[0] if self.gpus else "cpu"


def place(
    name: str, weights: float, cache: float, layers: int, asked: str, present: Sequence[Device], memory: int
) -> Placement:
    """Put as many layers on the GPUs as fit with their part of the `cache`, and the rest on the CPU.

    `weights`, `cache` and the CPU's free `memory` are in bytes.
    """
    gpus = _gpus(asked.lower(), present)
    shared = any(gpu.integrated for gpu in gpus)
    room = sum(min(gpu.free, memory) if gpu.integrated else gpu.free for gpu in gpus) - RESERVE * len(gpus)
    gpu_layers = int(max(0.0, min(1.0, room / (weights + cache))) * (layers + 1))
    fraction = gpu_layers / (layers + 1)
    on_cpu = weights * (1 if shared else 1 - fraction)
    if fraction < 1 and on_cpu + RESERVE > memory:
        raise UserError(
            f"{name} needs about {size(weights + RESERVE)} of memory, and this machine has "
            f"{size(memory + (0 if shared else max(0, room)))} free. Close other programs, or pick a smaller file."
        )
    # Each layer's cache lies beside its weights.
    free_by_part = [(room - fraction * weights) / fraction] if fraction else []
    free_by_part += [(memory - RESERVE - on_cpu) / (1 if shared else 1 - fraction)] if fraction < 1 else []
    return Placement(gpus if fraction else (), fraction, -1 if fraction == 1 else gpu_layers, min(free_by_part))


def _gpus(asked: str, present: Sequence[Device]) -> tuple[Device, ...]:
    if asked == "cpu":
        return ()
    chosen = [gpu for gpu in present if asked in ("auto", gpu.name, gpu.name.partition(":")[0])]
    if not chosen and asked != "auto":
        names = ["auto", *(gpu.name for gpu in present), "cpu"]
        problem = f"llama.cpp finds no device {asked!r} here. Choose from: {', '.join(names)}."
        if asked.partition(":")[0] in BUILD_FLAGS:
            problem += f" To compile it for that device, run: {command(asked)}"
        raise UserError(problem)
    # One GPU may be listed by two of llama.cpp's back ends, and an integrated one would only slow the others down.
    chosen = [gpu for gpu in chosen if not gpu.integrated] or chosen
    return tuple(gpu for gpu in chosen if gpu.name.partition(":")[0] == chosen[0].name.partition(":")[0])
