"""Which kernels a device has."""

import functools
from typing import TYPE_CHECKING

import torch

if TYPE_CHECKING:
    from steertui.model.fused.steps import Kernels


@functools.cache
def kernels_for(device: torch.device) -> "Kernels | None":
    if device.type == "cpu":
        from steertui.model.fused import cpu

        return cpu
    if device.type != "cuda" or torch.version.hip or torch.cuda.get_device_capability(device)[0] < 8:
        return None
    try:
        from steertui.model.fused import cuda

        cuda.start()
    except Exception:  # Triton is absent on Windows, and needs a C compiler and Python's headers elsewhere.
        return None
    return cuda
