"""What the rest of steertui needs of a network. There are two: the fused one, and transformers' own."""

from collections.abc import Sequence
from typing import Protocol

from torch import Tensor, nn


class Batch(Protocol):
    """Rows of tokens that a model reads together, with their key-value cache."""

    def read(self, tokens: Sequence[Sequence[int]], logits: bool = True) -> Tensor:
        """One forward pass. Gives each row's next-token logits [rows, vocabulary], unless told to skip them."""

    def fork(self, rows: Sequence[int]) -> "Batch":
        """A new batch whose rows are copies of these ones."""

    def start_of(self, row: int, length: int) -> "Batch | None":
        """A batch of one row's first tokens, if going on from it gives the very bits that reading them anew does."""


class Network(Protocol):
    layers: tuple[nn.Module, ...]
    """A forward hook on one of them gets that layer's output."""
    kernel: str
    vocabulary: int

    def batch(self, padding: Sequence[int] = ()) -> Batch:
        """`padding` says how many tokens at the start of each row are filler."""
