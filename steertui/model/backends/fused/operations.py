"""The operations that a layer is made of. kernels.py has a kernel for each.

Activations are [tokens, padded width], with the tokens of one row next to each other. The padding is 0.
"""

from dataclasses import dataclass
from typing import TypeAlias

import torch
from torch import Tensor

from steertui.model.backends.fused.architecture import Architecture
from steertui.model.backends.fused.matrix import TILE, Matrix, blank, padded

PAGE = TILE
"""How many positions a page of the cache holds."""


def page_shape(architecture: Architecture) -> tuple[int, ...]:
    """For each layer and head, a page holds the keys as one tile [head_dim, PAGE] and values as tiles [PAGE, TILE]."""
    return len(architecture.windows), architecture.kv_heads, 2, padded(architecture.head_dim, TILE) * PAGE


def activations(tokens: int, width: int) -> Tensor:
    """Make a buffer for activations. Kernels take up to 8 tokens at once, so spare ones lie behind the last."""
    return blank((tokens + 8, padded(width)), torch.float32)[:tokens]


@dataclass(frozen=True)
class Norm:
    source: Tensor
    weight: Tensor
    epsilon: float
    target: Tensor
    add: bool = False


@dataclass(frozen=True)
class Project:
    source: Tensor
    matrix: Matrix
    target: Tensor
    add: bool = False


@dataclass(frozen=True)
class Gate:
    """Multiply the activation of the first `intermediate_size` columns by the columns that follow them."""

    source: Tensor
    intermediate_size: int
    gelu: bool
    gain: float
    """A factor on the result."""
    target: Tensor


@dataclass(frozen=True)
class Attend:
    """Rotate queries and keys, put keys and values in the cache, and mix the values that each token sees."""

    source: Tensor
    architecture: Architecture
    layer: int
    query_norm: Tensor | None
    key_norm: Tensor | None
    rope: Tensor
    positions: Tensor
    """Each token's position [tokens]. Filler has a negative position, and is skipped."""
    pages: Tensor
    """The address of each page [rows, pages]."""
    dtype: torch.dtype
    queries: Tensor
    """Room for the rotated queries."""
    target: Tensor


Operation: TypeAlias = Norm | Project | Gate | Attend
