"""A weight matrix in the layout that the kernels read, exact or quantized."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad

TILE = 32
"""How many outputs lie side by side. A tile's weights are one run of memory."""
GROUP = 64
"""How many quantized weights share a step and a lowest value."""

_WEIGHTS_AT_ONCE = 1 << 19  # This is few enough to stay in the CPU's cache.
_FLOATS = (torch.float32, torch.bfloat16, torch.float16)
FLOAT32, BFLOAT16, FLOAT16, INT8, INT4 = KINDS = range(5)


def kind_of(dtype: torch.dtype) -> int:
    return _FLOATS.index(dtype)


def padded(count: int, unit: int = GROUP) -> int:
    return -(-count // unit) * unit


def blank(shape: Sequence[int], dtype: torch.dtype) -> Tensor:
    """Make a tensor of zeros. It comes from NumPy, which asks for huge pages, and starts on a cache line."""
    size = int(np.prod(shape)) * dtype.itemsize
    memory = np.zeros(size + 64, np.uint8)
    return torch.from_numpy(memory[-memory.ctypes.data % 64 :][:size]).view(dtype).view(*shape)


@dataclass(frozen=True)
class Matrix:
    kind: int
    outputs: int
    inputs: int
    values: Tensor
    """The weights [tiles, padded inputs / side, TILE, side]. In int4 the second half of a group lies in the high bits
    of the first. `side` is 4 for a processor that multiplies four bytes at once, and otherwise 1."""
    ranges: Tensor | None
    """Each group's step and lowest value [tiles, groups, 2, TILE], in bfloat16. A weight is value × step + lowest."""
    bias: Tensor | None  # [tiles × TILE], float32

    @property
    def tiles(self) -> int:
        return len(self.values)

    def rows(self, index: Tensor) -> Tensor:
        """Unpack rows of the plain matrix, in float32."""
        tile, column = index // TILE, index % TILE
        values = self.values[tile, :, column].flatten(1)
        if self.kind == INT4:
            values = values.reshape(len(index), -1, GROUP // 2)
            values = torch.cat((values & 15, values >> 4), dim=-1)
        if self.ranges is not None:
            step, lowest = self.ranges[tile, :, :, column].float().split(1, dim=-1)
            values = torch.addcmul(lowest, values.reshape(len(index), -1, GROUP), step).flatten(1)
        return values[:, : self.inputs].float()


def pack(parts: Sequence[Tensor], kind: int, bias: Tensor | None = None, side: int = 1) -> Matrix:
    """Stack `parts` [outputs, inputs] into a matrix. They are read piecewise, so they may be mapped from a file."""
    outputs, inputs = sum(map(len, parts)), parts[0].shape[1]
    tiles, depth = padded(outputs, TILE) // TILE, padded(inputs)
    dtype, side = (torch.uint8, side) if kind >= INT8 else (_FLOATS[kind], 1)
    values = blank((tiles, (depth // 2 if kind == INT4 else depth) // side, TILE, side), dtype)
    ranges = blank((tiles, depth // GROUP, 2, TILE), torch.bfloat16) if kind >= INT8 else None
    stride = max(1, _WEIGHTS_AT_ONCE // (depth * TILE))
    for first in range(0, tiles, stride):
        tile_range = slice(first, first + stride)
        block = _slice(parts, first * TILE, (first + stride) * TILE)
        if len(block) % TILE or inputs != depth:
            block = pad(block, (0, depth - inputs, 0, padded(len(block), TILE) - len(block)))
        if ranges is not None:
            block, block_ranges = _quantize(block, 4 if kind == INT4 else 8)
            ranges[tile_range] = block_ranges.view(-1, TILE, depth // GROUP, 2).permute(0, 2, 3, 1)
        target = values
        if side == 4:  # The four bytes that lie side by side are moved as one word.
            block, target = block.view(torch.int32), values.view(torch.int32)
        target[tile_range, ..., 0] = block.view(-1, TILE, block.shape[1]).mT
    if bias is not None:
        bias = pad(bias.float(), (0, tiles * TILE - outputs))
    return Matrix(kind, outputs, inputs, values, ranges, bias)


def _slice(parts: Sequence[Tensor], start: int, stop: int) -> Tensor:
    pieces = []
    for part in parts:
        if start < len(part) and stop > 0:
            pieces.append(part[max(0, start) : stop])
        start, stop = start - len(part), stop - len(part)
    return pieces[0].contiguous() if len(pieces) == 1 else torch.cat(pieces)


def _quantize(block: Tensor, bits: int) -> tuple[Tensor, Tensor]:
    """Round each group to evenly spaced values from its lowest weight to its highest."""
    groups, top = block.to(torch.float32, copy=True).view(len(block), -1, GROUP), 2**bits - 1
    lowest = groups.amin(-1, keepdim=True).bfloat16()
    step = ((groups.amax(-1, keepdim=True) - lowest) / top).clamp_(min=1e-30).bfloat16()
    levels = groups.sub_(lowest.float()).div_(step.float()).round_().clamp_(0, top)
    if bits == 4:
        levels = levels[..., : GROUP // 2].add(levels[..., GROUP // 2 :], alpha=16)
    # Converting by way of int32 is several times as fast.
    return levels.to(torch.int32).to(torch.uint8).flatten(1), torch.cat((step, lowest), dim=-1)
