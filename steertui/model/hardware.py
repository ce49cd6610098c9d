"""Choose a device and a precision, and say whether a model fits."""

import platform
from dataclasses import dataclass

import psutil
import torch

from steertui.errors import UserError
from steertui.model.catalog import ALIASES, Listed
from steertui.model.setup import Dtype
from steertui.text import size

_BYTES = {"float32": 4, "bfloat16": 2, "float16": 2}


@dataclass(frozen=True)
class Machine:
    device: str
    processor: str
    free: int
    """Bytes that the device can still give to a model."""
    total: int
    fast_bfloat16: bool
    threads: int

    def dtype_for(self, parameters: float, asked: Dtype = "auto", model_type: str = "") -> Dtype:
        if asked != "auto":
            return asked
        if self.device == "cpu":
            exact_is_cheap = parameters < 1e9 or not self.fast_bfloat16
            return "float32" if exact_is_cheap and self.fits(parameters, "float32") else "bfloat16"
        if self.fast_bfloat16:
            return "bfloat16"
        # Gemma's activations overflow float16.
        return "float32" if "gemma" in model_type else "float16"

    def fits(self, parameters: float, dtype: Dtype) -> bool:
        return memory_needed(parameters, dtype) <= self.free

    def require_room(self, name: str, parameters: float, dtype: Dtype) -> None:
        if self.fits(parameters, dtype):
            return
        smaller = "try --dtype bfloat16, " if dtype == "float32" and self.fits(parameters, "bfloat16") else ""
        raise UserError(
            f"{name} needs about {size(memory_needed(parameters, dtype))} of memory in {dtype}, and "
            f"{self.device} has {size(self.free)} free. Close other programs, {smaller}"
            f"or pick a smaller model such as {self.recommended().alias}."
        )

    def recommended(self) -> Listed:
        """The largest ungated chat model that fits, and that writes fast enough to steer by hand."""
        if self.device != "cpu":
            aliases = ["qwen8b", "qwen", "smol"]
        else:
            aliases = ["qwen", "smol"] if self.threads >= 8 else ["smol"]
        for listed in (ALIASES[alias] for alias in aliases):
            if self.fits(listed.parameters, self.dtype_for(listed.parameters)):
                return listed
        return ALIASES["tiny"]


def memory_needed(parameters: float, dtype: Dtype) -> float:
    """The weights, and a tenth more plus 500 MB for caches and activations."""
    return parameters * _BYTES[dtype] * 1.1 + 0.5e9


def inspect(asked: str = "auto") -> Machine:
    """Measure the device that `--device` names."""
    device = _device(asked)
    threads = torch.get_num_threads()
    if device.type == "cuda":
        free, total = torch.cuda.mem_get_info(device)
        native = torch.cuda.get_device_capability(device)[0] >= 8
        return Machine(str(device), torch.cuda.get_device_name(device), free, total, native, threads)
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
