"""Quantized linear layers for a network that runs transformers' own code."""

from typing import Any

import torch
from torch import Tensor, nn
from transformers.pytorch_utils import Conv1D

from steertui.common.errors import UserError
from steertui.model.backends.fused import program
from steertui.model.backends.fused.matrix import INT4, INT8, Matrix, pack
from steertui.model.backends.fused.operations import Project, activations


class QuantizedLinear(nn.Module):
    def __init__(self, matrix: Matrix, dtype: torch.dtype) -> None:
        super().__init__()
        self._shape, self._dtype = (matrix.kind, matrix.outputs, matrix.inputs), dtype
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

    def forward(self, hidden: Tensor) -> Tensor:
        matrix, flat = self._matrix, hidden.reshape(-1, hidden.shape[-1])
        if hidden.device.type == "cpu":
            source, target = activations(len(flat), matrix.inputs), activations(len(flat), matrix.outputs)
            source[:, : matrix.inputs] = flat
            program.Program([[Project(source, matrix, target)]]).run(0, 1)
            result = target[:, : matrix.outputs]
        else:
            result = matrix.matmul(flat)
        return result.to(hidden.dtype).contiguous().view(*hidden.shape[:-1], -1)


def install(network: Any, quantize: str, dtype: torch.dtype, device: str, spread: bool) -> str:
    """Quantize the linear layers one at a time, move the rest beside them, and name the kernel for the log."""
    head, embedding = network.get_output_embeddings(), network.get_input_embeddings().weight
    names = [name for name, module in network.named_modules() if type(module) in (nn.Linear, Conv1D)]
    names = [name for name in names if network.get_submodule(name).weight is not embedding]
    linear_parameters = sum(network.get_submodule(name).weight.numel() for name in names)
    if sum(parameter.numel() for parameter in network.parameters() if parameter.ndim == 3) > linear_parameters:
        raise UserError("Most of its weights are in experts, which can't be quantized. Use --quantize none.")
    side, kernel = (program.SIDE, f"stock with {program.NAME} matrices") if device == "cpu" else (1, "stock")
    device = "cpu" if spread else device  # accelerate moves them later.
    for name in names:
        layer = network.get_submodule(name)
        weight = layer.weight.T if isinstance(layer, Conv1D) else layer.weight
        kind = INT4 if quantize == "int4" and layer is not head else INT8
        network.set_submodule(name, QuantizedLinear(pack([weight], kind, device, layer.bias, side), dtype))
    for parameter in network.parameters():
        parameter.data = parameter.data.to(dtype)
    network.to(device)
    return kernel
