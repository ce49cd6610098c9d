"""Which kernels a device has."""

import functools
import os
from typing import TYPE_CHECKING

import torch

if TYPE_CHECKING:
    from steertui.model.fused.steps import Kernels


@functools.cache
def kernels_for(device: torch.device) -> "Kernels | None":
    if device.type == "cpu":
        from steertui.model.fused import cpu

        return cpu
    # These have yet to run on a GPU, so they wait to be asked for.
    if device.type != "cuda" or os.environ.get("STEERTUI_FUSED_CUDA") != "1":
        return None
    if torch.version.hip or torch.cuda.get_device_capability(device)[0] < 8:
        return None
    try:
        from steertui.model.fused import cuda

        cuda.start()
    except Exception:  # Triton is absent on Windows, and needs a C compiler and Python's headers elsewhere.
        return None
    return cuda
