"""What one reply leaves for the next: the shadow's cache, which alone holds the steered transcript unsteered."""

import os
from collections.abc import Sequence
from typing import TypeAlias

from steertui.model.backends.interface import Batch

Prefix: TypeAlias = tuple[Batch, int]
"""A batch of one row that holds the start of a prompt, unsteered, and how many tokens that is."""


class PrefixCache:
    def __init__(self) -> None:
        self._held: tuple[Batch, int] | None = None
        self._tokens: list[int] = []

    def remember(self, batch: Batch, row: int, tokens: Sequence[int]) -> None:
        """That row has read these tokens, and has never been pushed."""
        self._held, self._tokens = (batch, row), list(tokens)

    def forget(self) -> None:
        self._held, self._tokens = None, []

    def extend(self, tokens: Sequence[int]) -> None:
        self._tokens += tokens

    def recall(self, prompt: Sequence[int]) -> Prefix | None:
        """A batch that has read the start of a prompt, and how many tokens that is. The last is always left to
        read, since its logits are needed. The earlier reply's other rows are let go."""
        length = len(os.path.commonprefix([self._tokens, list(prompt[:-1])]))
        batch = self._held[0].prefix(self._held[1], length) if self._held and length else None
        self._held, self._tokens = ((batch, 0), self._tokens[:length]) if batch else (None, [])
        return (batch, length) if batch else None
