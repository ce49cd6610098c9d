"""Quantized linear layers for a network that runs transformers' own code."""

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
from steertui.model.memory_plan import MemoryPlan

_FEW_TOKENS = 8


class QuantizedLinear(nn.Module):
    def __init__(self, matrix: Matrix, dtype: torch.dtype) -> None:
        super().__init__()
        self._shape, self._dtype = (matrix.kind, matrix.outputs, matrix.inputs), dtype
        self._kept: tuple[Tensor, Tensor, program.Program] | None = None
        for name in ("values", "ranges", "bias"):  # They are buffers so that accelerate can move them.
            self.register_buffer(name, getattr(matrix, name))

    @property
    def _matrix(self) -> Matrix:
        return Matrix(*self._shape, *(self._buffers[name] for name in ("values", "ranges", "bias")))  # type: ignore[arg-type]

    @property
    def weight(self) -> Tensor:
        """Give the dequantized weights, for the few architectures that read this attribute."""
        matrix = self._matrix
        return matrix.rows(torch.arange(matrix.outputs, device=matrix.values.device)).to(self._dtype)

    def _buffers_for(self, tokens: int) -> tuple[Tensor, Tensor, program.Program]:
        """Give a source, a target and the program between them. Those of a few tokens recur, so the last are kept."""
        if self._kept and len(self._kept[0]) == tokens:
            return self._kept
        matrix = self._matrix
        source, target = activations(tokens, matrix.inputs), activations(tokens, matrix.outputs)
        buffers = source, target, program.Program([[Project(source, matrix, target)]])
        self._kept = buffers if tokens <= _FEW_TOKENS else None
        return buffers

    def forward(self, hidden: Tensor) -> Tensor:
        matrix, flat = self._matrix, hidden.reshape(-1, hidden.shape[-1])
        if hidden.device.type == "cpu":
            source, target, product = self._buffers_for(len(flat))
            source[:, : matrix.inputs] = flat
            product.run(0, 1)
            result = target[:, : matrix.outputs]
        else:
            result = matrix.matmul(flat)
        return result.to(hidden.dtype, copy=True).contiguous().view(*hidden.shape[:-1], -1)


def install(network: Any, plan: MemoryPlan, cache: MatrixCache, round_inputs: bool) -> str:
    """Quantize the linear layers one at a time, move the rest beside them, and name the kernel for the log."""
    head, embedding = network.get_output_embeddings(), network.get_input_embeddings().weight
    names = [name for name, module in network.named_modules() if type(module) in (nn.Linear, Conv1D)]
    names = [name for name in names if network.get_submodule(name).weight is not embedding]
    dtype, side, kernel = getattr(torch, plan.precision.dtype), 1, "stock"
    if plan.device == "cpu":
        arithmetic, side = byte_dots(True, round_inputs)
        kernel = f"stock with {arithmetic} matrices"
    device = "cpu" if plan.spread else plan.device  # accelerate moves them later.
    for name in names:
        layer = network.get_submodule(name)
        weight = layer.weight.T if isinstance(layer, Conv1D) else layer.weight
        kind = INT4 if plan.precision.quantize == "int4" and layer is not head else INT8
        matrix = cache.get(f"{name}-{side}", partial(pack, [weight], kind, device, layer.bias, side))
        network.set_submodule(name, QuantizedLinear(matrix, dtype).to(device))
    for parameter in network.parameters():
        parameter.data = parameter.data.to(dtype)
    network.to(device)
    return kernel
