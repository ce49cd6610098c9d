"""What a back end must do: run a forward pass on rows of tokens, add pushes, and capture the outputs of layers.

Only plain data crosses this interface. tests/model/test_backend_contract.py holds every back end to it.
"""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol, TypeAlias

import numpy as np
from numpy.typing import NDArray

from steertui.model.sampling_settings import SamplingSettings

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


class RowQuery(NamedTuple):
    """How one row gets its next token, and what to report of it. Rows are named by their place in the batch."""

    source: int
    """The row whose logits choose the token: this one, or an earlier one that is the same computation."""
    follows: int | None
    """The earlier row whose token this one takes instead, as a shadow does."""
    given: int | None
    """A token to take instead."""
    prompt: Sequence[int]
    """It is empty unless the repetition penalty needs it."""
    reply: Sequence[int]
    loop_guard: float
    alternatives: Collection[int]
    """For each of these counts, report the token's log-probability with that many of the likeliest tokens."""


@dataclass(frozen=True)
class TokenQuery:
    """All that choosing a step's tokens takes, apart from the logits."""

    rows: Sequence[RowQuery]
    index: int
    seed: int
    sampling: SamplingSettings
    repetition_penalty: float
    frequency_penalty: float
    presence_penalty: float
    rounding: float | None
    """If it is set, report each given token that the row wouldn't choose. Rounding can move scores this many logits."""


class Logprobs(NamedTuple):
    """A token's log-probability and the likeliest tokens with theirs, before any penalty or temperature."""

    value: float
    top: Sequence[tuple[int, float]]


class Mismatch(NamedTuple):
    chosen: int
    margin: float
    """By how many logits the row's own choice beats the given token."""
    near_tie: bool


class Sampled(NamedTuple):
    token: int | None
    """This is None if the logits have overflowed."""
    logprobs: Mapping[int, Logprobs]
    """They are by the count of alternatives."""
    divergence: float
    """The KL of a followed row's distribution from this one's. It is 0 unless this one lists likeliest tokens."""
    mismatch: Mismatch | None


class Batch(Protocol):
    """Rows of tokens that a model runs together, with their key-value cache."""

    def forward(
        self, tokens: Rows, pushes: LayerPushes = NO_PUSHES, capture: Collection[int] = (), logits: bool = True
    ) -> Output:
        """Add the same number of tokens to each row, in one forward pass. The pushes act in this pass alone."""

    def step(
        self, tokens: Rows, pushes: LayerPushes, capture: Collection[int], query: TokenQuery
    ) -> tuple[list[Sampled], Mapping[int, Floats]]:
        """Add tokens as `forward` does, and return each row's next token and the captured layers.

        The tokens are those of `sampling.sample`. A back end chooses them where its logits are, and keeps the logits.
        """

    def logits_at_each(self, tokens: Rows, pushes: LayerPushes = NO_PUSHES) -> Floats:
        """Add tokens as `forward` does, and give the logits after each of them: [rows, positions, vocabulary]."""

    def fork(self, rows: Sequence[int]) -> "Batch":
        """Make a new batch whose rows are copies of these ones."""

    def reusable(self, length: int) -> int:
        """Return the most tokens, up to `length`, that a later prompt can take over through `prefix`."""

    def prefix(self, row: int, length: int, padding: Sequence[int] = (0,)) -> "Batch | None":
        """Make a batch of one row's first tokens, if going on from it gives the very bits that starting anew does.

        It has a row for each number in `padding`, which says how many of that row's next tokens will be filler.
        """


class Backend(Protocol):
    name: str
    kernel: str
    """The name of the arithmetic, for people who read the session log."""
    vocabulary: int
    layer_count: int
    shares_cache: bool
    """Whether rows share the cache of the tokens that they have in common, so that a prefix can be reused."""
    batch_invariant: bool
    """Whether a token's result is the same to the bit, whatever the shape of its pass."""
    rounds_inputs: bool
    """Whether quantized weights take their inputs in 8 bits."""
    has_gradients: bool
    """Whether `model/gradients.py` can differentiate the model."""
    differentiable_module: Any
    """The loaded PyTorch module if autograd can run through it, or else None."""
    torch_device: str
    """Where other PyTorch models, such as a judge, run beside it."""

    def batch(self, padding: Sequence[int] = ()) -> Batch:
        """Start an empty batch. `padding` says how many tokens at the start of each row will be filler."""
