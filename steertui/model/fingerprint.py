"""Recognise a model in another format or precision, by a few numbers of its token embeddings.

Names can't do that, since a GGUF file is called whatever its maker likes. Converting keeps these numbers, and
quantizing only blurs them.
"""

import numpy as np
from numpy.typing import NDArray

TOKENS = slice(260, 264)
"""These come after the special and byte tokens of most vocabularies, some of which are never trained."""
_WIDTH = 32
_LEAST_COSINE = 0.9
"""Two unrelated models give 0 ± 0.1."""


def of_rows(rows: NDArray[np.float32]) -> tuple[float, ...]:
    """Take the fingerprint of the embeddings [tokens, hidden size] of `TOKENS`."""
    return tuple(float(f"{value:.3g}") for value in np.nan_to_num(rows[:, :_WIDTH]).ravel())


def match(first: tuple[float, ...], second: tuple[float, ...]) -> bool:
    if len(first) != len(second):
        return False
    return bool(np.dot(first, second) > _LEAST_COSINE * np.linalg.norm(first) * np.linalg.norm(second))
