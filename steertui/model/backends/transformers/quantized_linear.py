"""Quantized linear layers for a network that runs transformers' own code on the CPU."""

from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from transformers.pytorch_utils import Conv1D

from steertui.model.backends.fused import program
from steertui.model.backends.fused.matmul import byte_dots
from steertui.model.backends.fused.matrix import INT4, INT8, Matrix, pack
from steertui.model.backends.fused.matrix_cache import MatrixCache
from steertui.model.backends.fused.operations import Project, activations
from steertui.model.setup import Precision

_FEW_TOKENS = 8


class QuantizedLinear(nn.Module):
    def __init__(self, matrix: Matrix, dtype: torch.dtype) -> None:
        super().__init__()
        self._matrix, self._dtype = matrix, dtype
        self._kept: tuple[Tensor, Tensor, program.Program] | None = None

    @property
    def bias(self) -> Tensor | None:
        return self._matrix.bias

    @property
    def weight(self) -> Tensor:
        """Dequantize the weights, for the few architectures that read this attribute."""
        matrix = self._matrix
        return matrix.rows(torch.arange(matrix.outputs)).to(self._dtype)

    def _buffers_for(self, tokens: int) -> tuple[Tensor, Tensor, program.Program]:
        """Make a source, a target and the program between them. Those of a few tokens recur, so the last are kept."""
        if self._kept and len(self._kept[0]) == tokens:
            return self._kept
        matrix = self._matrix
        source, target = activations(tokens, matrix.inputs), activations(tokens, matrix.outputs)
        buffers = source, target, program.Program([[Project(source, matrix, target)]])
        self._kept = buffers if tokens <= _FEW_TOKENS else None
        return buffers

    def forward(self, hidden: Tensor) -> Tensor:
        matrix, flat = self._matrix, hidden.reshape(-1, hidden.shape[-1])
        source, target, product = self._buffers_for(len(flat))
        source[:, : matrix.inputs] = flat
        product.run(0, 1)
        return target[:, : matrix.outputs].to(hidden.dtype, copy=True).contiguous().view(*hidden.shape[:-1], -1)


def install(network: Any, precision: Precision, cache: MatrixCache, round_inputs: bool) -> tuple[str, bool]:
    """Quantize the linear layers one at a time. Return the kernel's name, and whether it rounds its inputs."""
    head, embedding = network.get_output_embeddings(), network.get_input_embeddings().weight
    names = [name for name, module in network.named_modules() if type(module) in (nn.Linear, Conv1D)]
    names = [name for name in names if network.get_submodule(name).weight is not embedding]
    dtype, (arithmetic, side) = getattr(torch, precision.dtype), byte_dots(True, round_inputs)
    for name in names:
        layer = network.get_submodule(name)
        weight = layer.weight.T if isinstance(layer, Conv1D) else layer.weight
        kind = INT4 if precision.quantize == "int4" and layer is not head else INT8
        matrix = cache.get(f"{name}-{side}", partial(pack, [weight], kind, layer.bias, side))
        network.set_submodule(name, QuantizedLinear(matrix, dtype))
    for parameter in network.parameters():
        parameter.data = parameter.data.to(dtype)
    return f"stock with {arithmetic} matrices", side > 1
