"""The steps that a layer is made of. kernels.py has a kernel for each.

Activations are [tokens, padded width], with the tokens of one row next to each other. What lies past a width is 0.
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
    """For each layer and head, the keys as one tile [width, PAGE] and the values as tiles [PAGE, TILE]."""
    return len(architecture.windows), architecture.kv_heads, 2, padded(architecture.head_dim, TILE) * PAGE


def activations(
    tokens: int,
    width: int,
) -> Tensor:
    """Kernels take up to 8 tokens at once, so there are spare ones behind the last."""
    return blank((tokens + 8, padded(width)), torch.float32, "cpu")[:tokens]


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
    """The activation of the first `inner` columns, times the next `inner`."""

    source: Tensor
    intermediate_size: int
    gelu: bool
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
    """[tokens]. Filler has a negative position, and is passed over."""
    pages: Tensor
    """[rows, pages]: the address of each."""
    dtype: torch.dtype
    queries: Tensor
    """Room for the rotated queries."""
    target: Tensor


Operation: TypeAlias = Norm | Project | Gate | Attend
