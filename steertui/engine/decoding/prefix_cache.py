"""Keep the shadow's cache for the next reply, since it alone holds the steered transcript unsteered."""

import os
from collections.abc import Sequence
from typing import TypeAlias

from steertui.model.backends.interface import Batch

Prefix: TypeAlias = tuple[Batch, int]
"""A batch of one row that holds the start of a prompt, unsteered, and how many tokens that is."""


class PrefixCache:
    def __init__(self) -> None:
        self._source: tuple[Batch, int] | None = None
        self._tokens: list[int] = []

    def remember(self, batch: Batch, row: int, tokens: Sequence[int]) -> None:
        """Keep a row that has taken in these tokens, and has never been pushed."""
        self._source, self._tokens = (batch, row), list(tokens)

    def forget(self) -> None:
        self._source, self._tokens = None, []

    def extend(self, tokens: Sequence[int]) -> None:
        self._tokens += tokens

    def recall(self, prompt: Sequence[int]) -> Prefix | None:
        """Find the cached start of a prompt, and let go of the earlier reply's other rows. The prompt's last token is
        always left out, since its logits are needed."""
        length = len(os.path.commonprefix([self._tokens, list(prompt[:-1])]))
        if self._source:
            earlier, row = self._source
            if (length := earlier.reusable(length)) and (batch := earlier.prefix(row, length)):
                self.remember(batch, 0, self._tokens[:length])
                return batch, length
        self.forget()
        return None
