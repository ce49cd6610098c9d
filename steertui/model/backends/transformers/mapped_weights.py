"""Let transformers' own code compute on the CPU with weights that stay in the precision of their file.

Each matrix is replaced by a tensor that claims the model's precision. A linear layer with it runs `linear_kernel`, and
an embedding converts only the rows that it looks up. Any other use converts the whole matrix for that use, so an
architecture that reads `.weight` itself still gets the right numbers.
"""

from typing import Any

import torch
import transformers
from accelerate import init_empty_weights
from torch import Tensor, nn
from torch.nn import functional
from torch.utils._pytree import tree_map_only
from transformers.pytorch_utils import Conv1D

from steertui.model.backends.transformers import linear_kernel

KERNEL = "stock with mapped matrices"
_MANY_TOKENS = 32


class MappedWeight(Tensor):
    stored: Tensor

    def __new__(cls, stored: Tensor, dtype: torch.dtype) -> "MappedWeight":
        weight: MappedWeight = Tensor._make_wrapper_subclass(cls, stored.shape, dtype=dtype)
        weight.stored = stored
        return weight

    def __init__(self, stored: Tensor, dtype: torch.dtype) -> None:
        pass

    @classmethod
    def __torch_function__(cls, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if function in (functional.linear, functional.embedding) and len(args) > 1 and isinstance(args[1], cls):
            source, weight, *rest = args
            if function is functional.embedding:
                return function(source, weight.stored, *rest, **(kwargs or {})).to(weight.dtype)
            if _pytorch_is_faster(source, weight.stored):
                return function(source, weight.stored, *rest, **(kwargs or {}))
            if source.numel() and source.shape[-1] == weight.stored.shape[1]:
                result = linear_kernel.multiply(source.float().contiguous(), weight.stored)
                bias = rest[0] if rest else (kwargs or {}).get("bias")
                return (result if bias is None else result + bias).to(source.dtype)
        with torch._C.DisableTorchFunctionSubclass():
            return function(*args, **(kwargs or {}))

    @classmethod
    def __torch_dispatch__(cls, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:  # type: ignore[override]
        args, kwargs = tree_map_only(cls, lambda weight: weight.stored.to(weight.dtype), (args, kwargs or {}))
        return function(*args, **kwargs)


def install(network: Any, dtype: torch.dtype) -> str:
    """Make a network that was loaded in its files' precision compute in `dtype`, and name the kernel for the log."""
    _restore_buffers(network, dtype)
    for name, module in list(network.named_modules()):
        if type(module) is Conv1D:  # It is a linear layer whose weights are transposed.
            linear = nn.Linear(module.nx, module.nf, device="meta")
            linear.weight, linear.bias = nn.Parameter(module.weight.T.contiguous(), False), module.bias
            network.set_submodule(name, linear)
    loaded = network.dtype
    for module in network.modules():
        for name, parameter in module._parameters.items():
            if parameter is None:
                continue
            if name == "weight" and isinstance(module, nn.Linear | nn.Embedding) and _kernel_takes(parameter):
                mapped = MappedWeight(parameter.data, dtype if parameter.dtype == loaded else parameter.dtype)
                module._parameters[name] = mapped  # type: ignore[assignment]
            elif parameter.dtype == loaded:
                parameter.data = parameter.data.to(dtype)
    return KERNEL


def _pytorch_is_faster(source: Tensor, stored: Tensor) -> bool:
    """With many tokens, arithmetic is the limit. PyTorch's is fast in a precision that the processor computes in."""
    if source.dtype != stored.dtype or source.numel() <= _MANY_TOKENS * source.shape[-1]:
        return False
    return stored.dtype == torch.float32 or (stored.dtype == torch.bfloat16 and torch.cpu._is_avx512_bf16_supported())


def _kernel_takes(weight: Tensor) -> bool:
    fits = weight.ndim == 2 and weight.shape[1] % linear_kernel.INPUT_MULTIPLE == 0
    return fits and weight.is_contiguous() and weight.dtype in linear_kernel.STORED


def _restore_buffers(network: Any, dtype: torch.dtype) -> None:
    """Buffers that aren't in the files, such as Gemma's embedding scale, were computed in the precision of the load."""
    if network.dtype == dtype:
        return
    with init_empty_weights(include_buffers=False):
        fresh: transformers.PreTrainedModel = type(network)._from_config(network.config, dtype=dtype)
    saved = network.state_dict().keys()
    for name, buffer in list(network.named_buffers()):
        owner, _, attribute = name.rpartition(".")
        exact = fresh.get_buffer(name)
        setattr(network.get_submodule(owner), attribute, buffer.to(exact.dtype) if name in saved else exact)
