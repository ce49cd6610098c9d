"""Choose a device, and measure it. PyTorch is imported only then, since a GGUF model needs none of it."""

import platform
from dataclasses import dataclass, replace

import psutil

from steertui.common.errors import UserError


@dataclass(frozen=True)
class Machine:
    device: str
    processor: str
    free: int
    """The bytes that the device can still give to a model."""
    total: int
    fast_bfloat16: bool
    threads: int
    spread: tuple[int, ...] = ()
    """The free bytes of each GPU, if there are several and none was named. See `measure_every_gpu`."""


def inspect(asked: str = "auto") -> Machine:
    """Measure the device that `--device` names."""
    import torch

    name, present = asked.lower(), devices()
    if name != "auto" and name not in present:
        raise UserError(f"This machine has no device {asked!r}. Choose from: auto, {', '.join(present)}.")
    device, threads = torch.device(present[0] if name == "auto" else name), torch.get_num_threads()
    if device.type == "cuda":
        torch.cuda.empty_cache()  # What an earlier model held counts as free.
        free, total = torch.cuda.mem_get_info(device)
        fast_bfloat16 = torch.cuda.get_device_capability(device)[0] >= 8
        gpus = range(torch.cuda.device_count())
        can_spread = device.index is None and len(gpus) > 1
        others = (torch.cuda.get_device_properties(gpu).total_memory for gpu in gpus[1:])
        spread = (free, *others) if can_spread else ()
        return Machine(str(device), torch.cuda.get_device_name(device), free, total, fast_bfloat16, threads, spread)
    memory = psutil.virtual_memory()
    if device.type == "mps":
        free = min(memory.available, torch.mps.recommended_max_memory())
        fast_bfloat16 = torch.backends.mps.is_macos_or_newer(14, 0)
        return Machine("mps", platform.machine(), free, memory.total, fast_bfloat16, threads)
    processor = f"{platform.machine()} {torch.backends.cpu.get_cpu_capability()}"
    fast_bfloat16 = torch.cpu._is_avx512_bf16_supported()
    return Machine("cpu", processor, memory.available, memory.total, fast_bfloat16, threads)


def measure_every_gpu(machine: Machine) -> Machine:
    """Ask each GPU for its free memory. `inspect` takes all but the first to be empty.

    Asking makes a CUDA context, which holds hundreds of megabytes there, so it is only for a model that needs them.
    """
    import torch

    return replace(machine, spread=tuple(torch.cuda.mem_get_info(gpu)[0] for gpu in range(len(machine.spread))))


def devices() -> list[str]:
    """List this machine's devices, the best first."""
    import torch

    gpus = [f"cuda:{index}" for index in range(torch.cuda.device_count())]
    cuda = ["cuda", *gpus] if torch.cuda.is_available() else []
    mps = ["mps"] if torch.backends.mps.is_available() else []
    return [*cuda, *mps, "cpu"]
