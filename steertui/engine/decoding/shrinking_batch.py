"""Let rows leave a batch, while the token loop goes on numbering them as it did."""

from collections.abc import Collection, Sequence

import numpy as np

from steertui.model.backends.interface import Batch, Floats, Output, Rows
from steertui.steering.pushes import Push, for_batch


class ShrinkingBatch:
    def __init__(self, batch: Batch, row_count: int, hidden_size: int) -> None:
        self._batch, self._row_count, self._hidden_size = batch, row_count, hidden_size
        self._kept = list(range(row_count))

    def drop(self, rows: Collection[int]) -> None:
        places = [place for place, row in enumerate(self._kept) if row not in rows]
        if len(places) < len(self._kept):
            self._batch, self._kept = self._batch.fork(places), [self._kept[place] for place in places]

    def forward(self, tokens: Rows, by_position: Sequence[Sequence[Push]], capture: Collection[int]) -> Output:
        """Run the rows that are left. The arguments and the output have every row, and a dropped one's output is 0."""
        pushes = for_batch([[rows[row] for row in self._kept] for rows in by_position], self._hidden_size)
        output = self._batch.forward([tokens[row] for row in self._kept], pushes, capture)
        if len(self._kept) == self._row_count:
            return output
        layers = {layer: self._spread(hidden) for layer, hidden in output.layers.items()}
        return Output(self._spread(output.logits), layers)

    def _spread(self, values: Floats) -> Floats:
        result = np.zeros((self._row_count, *values.shape[1:]), np.float32)
        result[self._kept] = values
        return result
