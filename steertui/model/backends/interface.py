"""What a back end must do: run a forward pass on rows of tokens, add pushes, and capture the outputs of layers.

Only token ids and NumPy arrays cross this interface. tests/model/test_backend_contract.py holds every back end to it.
"""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Protocol, TypeAlias

import numpy as np
from numpy.typing import NDArray

Floats: TypeAlias = NDArray[np.float32]
Rows: TypeAlias = Sequence[Sequence[int]]
LayerPush: TypeAlias = Floats | Callable[[Floats], Floats]
"""What is added to a layer's output [rows, positions, hidden size]. It is an array that broadcasts to that shape, or
a function that computes such an array from the output."""
LayerPushes: TypeAlias = Mapping[int, LayerPush]
NO_PUSHES: LayerPushes = {}


@dataclass(frozen=True)
class Output:
    """The result of a forward pass. The arrays are the caller's to keep: no later pass changes them."""

    logits: Floats  # [rows, vocabulary], after each row's last token. It is empty if logits weren't asked for.
    layers: Mapping[int, Floats]  # [rows, positions, hidden size] for each captured layer, after its push.


class Batch(Protocol):
    """Rows of tokens that a model runs together, with their key-value cache."""

    def forward(
        self, tokens: Rows, pushes: LayerPushes = NO_PUSHES, capture: Collection[int] = (), logits: bool = True
    ) -> Output:
        """Add the same number of tokens to each row, in one forward pass. The pushes act in this pass alone."""

    def logits_at_each(self, tokens: Rows, pushes: LayerPushes = NO_PUSHES) -> Floats:
        """Add tokens as `forward` does, and give the logits after each of them: [rows, positions, vocabulary]."""

    def fork(self, rows: Sequence[int]) -> "Batch":
        """Make a new batch whose rows are copies of these ones."""

    def reusable(self, length: int) -> int:
        """Give the most tokens, up to `length`, that a later prompt can take over through `prefix`."""

    def prefix(self, row: int, length: int, padding: Sequence[int] = (0,)) -> "Batch | None":
        """Make a batch of one row's first tokens, if going on from it gives the very bits that starting anew does.

        It has a row for each number in `padding`, which says how many of that row's next tokens will be filler.
        """


class Backend(Protocol):
    kernel: str
    """The name of the arithmetic, for the session log."""
    vocabulary: int
    layer_count: int

    def batch(self, padding: Sequence[int] = ()) -> Batch:
        """Start an empty batch. `padding` says how many tokens at the start of each row will be filler."""
