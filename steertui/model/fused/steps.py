"""The steps that a layer is made of. Each device has a kernel for each.

Activations are [tokens, padded width], with the tokens of one row next to each other. What lies past a width is 0.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Protocol, TypeAlias

import torch
from torch import Tensor

from steertui.model.fused.design import Design
from steertui.model.fused.matrix import TILE, Matrix, blank, padded

PAGE = TILE
"""How many positions a page of the cache holds."""


def page_shape(design: Design) -> tuple[int, ...]:
    """For each layer and head, the keys as one tile [width, PAGE] and the values as tiles [PAGE, TILE]."""
    return len(design.windows), design.kv_heads, 2, padded(design.head_width, TILE) * PAGE


def activations(tokens: int, width: int, dtype: torch.dtype, device: torch.device | str) -> Tensor:
    """Kernels take up to 8 tokens at once, so there are spare ones behind the last."""
    return blank((tokens + 8, padded(width)), dtype, device)[:tokens]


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
    inner: int
    gelu: bool
    target: Tensor


@dataclass(frozen=True)
class Attend:
    """Rotate queries and keys, put keys and values in the cache, and mix the values that each token sees."""

    source: Tensor
    design: Design
    layer: int
    query_norm: Tensor | None
    key_norm: Tensor | None
    rotations: Tensor
    positions: Tensor
    """[tokens]. Filler has a negative position, and is passed over."""
    pages: Tensor
    """[rows, pages]: the address of each."""
    dtype: torch.dtype
    queries: Tensor
    """Room for the rotated queries."""
    target: Tensor


Step: TypeAlias = Norm | Project | Gate | Attend
Run: TypeAlias = Callable[[int, int], None]
"""Runs the stages from the first number up to the second."""


class Kernels(Protocol):
    NAME: str
    SIDE: int
    """See `Matrix.values`."""

    def operand(self, dtype: torch.dtype) -> torch.dtype:
        """What a projection's input is kept in, for a model of this precision."""

    def prepare(self, stages: Sequence[Sequence[Step]], often: bool) -> Run:
        """`often` says that the stages will run many times, so it pays to capture them."""
