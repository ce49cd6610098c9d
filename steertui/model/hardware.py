"""Choose a device, and measure it."""

import platform
from dataclasses import dataclass

import psutil
import torch

from steertui.common.errors import UserError


@dataclass(frozen=True)
class Machine:
    device: str
    processor: str
    free: int
    """Bytes that the device can still give to a model."""
    total: int
    fast_bfloat16: bool
    threads: int
    spread: tuple[int, ...] = ()
    """Free bytes by GPU, if there are several and none was named."""


def inspect(asked: str = "auto") -> Machine:
    """Measure the device that `--device` names."""
    device = _device(asked)
    threads = torch.get_num_threads()
    if device.type == "cuda":
        torch.cuda.empty_cache()  # What an earlier model held counts as free.
        free, total = torch.cuda.mem_get_info(device)
        native = torch.cuda.get_device_capability(device)[0] >= 8
        several = device.index is None and torch.cuda.device_count() > 1
        spread = tuple(torch.cuda.mem_get_info(index)[0] for index in range(torch.cuda.device_count() * several))
        return Machine(str(device), torch.cuda.get_device_name(device), free, total, native, threads, spread)
    memory = psutil.virtual_memory()
    if device.type == "mps":
        free = min(memory.available, torch.mps.recommended_max_memory())
        native = torch.backends.mps.is_macos_or_newer(14, 0)
        return Machine("mps", platform.machine(), free, memory.total, native, threads)
    processor = f"{platform.machine()} {torch.backends.cpu.get_cpu_capability()}"
    native = torch.cpu._is_avx512_bf16_supported()
    return Machine("cpu", processor, memory.available, memory.total, native, threads)


def devices() -> list[str]:
    """The best first."""
    cuda = ["cuda", *(f"cuda:{index}" for index in range(torch.cuda.device_count()))]
    return cuda * torch.cuda.is_available() + ["mps"] * torch.backends.mps.is_available() + ["cpu"]


def _device(asked: str) -> torch.device:
    name, present = asked.lower(), devices()
    if name != "auto" and name not in present:
        raise UserError(f"This machine has no device {asked!r}. Choose from: auto, {', '.join(present)}.")
    return torch.device(present[0] if name == "auto" else name)
