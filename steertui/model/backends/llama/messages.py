"""Define the values that pass between steertui and the process that runs llama.cpp."""

import pickle
from collections.abc import Mapping
from dataclasses import dataclass
from typing import IO, Any, Literal, TypeAlias

import numpy as np
from numpy.typing import NDArray

from steertui.model.backends.interface import Floats

Integers: TypeAlias = NDArray[np.int32]
FILLER = -1
"""The position of a token that only pads its row. llama.cpp never sees it."""
MAX_ROWS = 253
"""llama.cpp has 256 sequences, and the cache keeps three for itself."""


@dataclass(frozen=True)
class Device:
    """A GPU that this build of llama.cpp can use."""

    name: str
    """It is spelled as for `--device`, with a number, such as cuda:0."""
    description: str
    free: int
    integrated: bool


@dataclass(frozen=True)
class Header:
    """What a model's files say before their weights are loaded."""

    metadata: Mapping[str, str | int | float]
    """It leaves out the lists."""
    weight_bytes: int
    fingerprint: tuple[float, ...]


@dataclass(frozen=True)
class Vocabulary:
    pieces: list[bytes]
    special: frozenset[int]
    ends: frozenset[int]
    bos: int | None
    eos: int | None


@dataclass(frozen=True)
class Loaded:
    vocabulary: Vocabulary
    version: str
    processor: str
    """The CPU's instruction sets that llama.cpp was compiled to use."""
    file_type: str
    layer_count: int
    hidden_size: int
    parameters: int
    max_context: int
    recurrent: bool
    """Whether any layer has a state that can't be cut back to an earlier token."""
    bytes_per_token: int
    bytes_per_row: int
    """What a row takes in the cache before it has any tokens, which is its recurrent state."""


@dataclass(frozen=True)
class Source:
    """The rows that a pass goes on from."""

    cache: int | None = None
    """The number of the cache that an earlier pass left. Without one, the rows are empty."""
    rows: tuple[int, ...] = ()
    length: int | None = None
    """If it is set, only this many tokens of each row are kept."""


@dataclass(frozen=True)
class Pass:
    source: Source
    result: int
    """The number by which later passes will name the cache that this one leaves."""
    released: tuple[int, ...]
    """The caches that no pass after this one will need."""
    tokens: Integers  # [rows, positions]
    positions: Integers  # [rows, positions]
    pushes: Mapping[int, Floats | None]
    """For a push that is None, the process sends the layer's output and is told what to add."""
    capture: tuple[int, ...]
    logits: Literal["none", "last", "each"]


def send(pipe: IO[bytes], message: object) -> None:
    pickle.dump(message, pipe, protocol=5)
    pipe.flush()


def receive(pipe: IO[bytes]) -> Any:
    """Read what the other process has sent. Both ends of the pipe are steertui's own code."""
    return pickle.load(pipe)
