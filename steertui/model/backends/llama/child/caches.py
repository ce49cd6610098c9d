"""Hold the caches of all batches. The one in use is in llama.cpp's context, and the others are saved beside it.

llama.cpp attends to a row's tokens in the order of their cells, so the layout of the cells decides how a result rounds.
A cache therefore has the context to itself and only grows at its end. Its layout, and so each bit of its results, is
then the same whether or not another job has interrupted it.
"""

import ctypes
import itertools
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any

import llama_cpp
import numpy as np
from numpy.typing import NDArray

from steertui.common.errors import UserError
from steertui.model.backends.llama.messages import MAX_ROWS, Source

MAX_TOKENS = 256
"""The most tokens that one call of `llama_decode` takes."""
_FEWEST_CELLS, _FEWEST_ROWS = 1024, 5
# Row r is the sequence FIRST_ROW + r.
_KEEPERS, _SPARE, FIRST_ROW = (0, 1), 2, 3


@dataclass(frozen=True)
class _Extent:
    cells: int = 0
    rows: int = 0


class Caches:
    def __init__(self, model: Any, parameters: Any) -> None:
        """`parameters` are those of the context, apart from its size, which follows the need."""
        self._model, self._parameters = model, parameters
        self.context: Any = None
        self._capacity = self._extent = _Extent()
        self._current: int | None = None
        self._saved: dict[int, tuple[NDArray[np.uint8], _Extent]] = {}

    def open(self, source: Source, released: Collection[int], rows: int, new_cells: int) -> None:
        """Put the rows of `source` into the context, with room for more cells. The context is then no cache's until
        `close` is called, so a pass that fails leaves nothing half done."""
        in_place = source.cache is not None and source.cache == self._current
        if source.cache is not None and not in_place and source.cache not in self._saved:
            raise UserError("llama.cpp has failed since this job began, and lost its cache. Start the job again.")
        extent = self._extent if in_place else _Extent() if source.cache is None else self._saved[source.cache][1]
        needed = _Extent(extent.cells + new_cells, max(extent.rows, rows))
        fits = needed.cells <= self._capacity.cells and needed.rows <= self._capacity.rows
        if self._current is not None and (self._current not in released or (in_place and not fits)):
            self._keep_cells()
            self._saved[self._current] = self._save(), self._extent
        self._current = None
        if not (in_place and fits):
            if not fits or self._capacity.cells > 4 * max(needed.cells, _FEWEST_CELLS):
                self._resize(needed)
            self._restore(None if source.cache is None else self._saved[source.cache][0])
        for number in released:
            self._saved.pop(number, None)
        self._extent = extent
        if source.length is not None:
            llama_cpp.llama_memory_seq_rm(self._memory, -1, source.length, -1)
        if source.rows != tuple(range(extent.rows)):
            self._keep_cells()
            self._rearrange(source.rows)
        self._extent = _Extent((source.length or extent.cells) + new_cells, rows)

    def close(self, number: int) -> None:
        """Number what the context holds now."""
        self._current = number

    def state_bytes(self) -> int:
        return int(llama_cpp.llama_state_get_size(self.context))

    @property
    def _memory(self) -> Any:
        return llama_cpp.llama_get_memory(self.context)

    def _keep_cells(self) -> None:
        """Assign every cell to two sequences that never run. llama.cpp fills a cell again if no sequence has it, or if
        only one has it and it lies behind a sliding window."""
        for row, keeper in itertools.product(range(self._extent.rows), _KEEPERS):
            llama_cpp.llama_memory_seq_cp(self._memory, FIRST_ROW + row, keeper, -1, -1)

    def _rearrange(self, rows: Sequence[int]) -> None:
        """Make row r a copy of the earlier row `rows[r]`. Copies share their cells, so no keys or values move."""
        pending = {FIRST_ROW + row: FIRST_ROW + old for row, old in enumerate(rows) if row != old}
        while pending:
            target = next((target for target in pending if target not in pending.values()), None)
            if target is None:  # The rest change places in a circle, so one of them steps aside.
                target = next(iter(pending))
                self._copy(target, _SPARE)
                pending = {other: _SPARE if source == target else source for other, source in pending.items()}
            self._copy(pending.pop(target), target)
        for sequence in (_SPARE, *range(FIRST_ROW + len(rows), FIRST_ROW + self._extent.rows)):
            llama_cpp.llama_memory_seq_rm(self._memory, sequence, -1, -1)

    def _copy(self, source: int, target: int) -> None:
        llama_cpp.llama_memory_seq_rm(self._memory, target, -1, -1)
        llama_cpp.llama_memory_seq_cp(self._memory, source, target, -1, -1)

    def _save(self) -> NDArray[np.uint8]:
        state = np.empty(self.state_bytes(), np.uint8)
        if not llama_cpp.llama_state_get_data(self.context, _pointer(state), len(state)):
            raise UserError("llama.cpp can't save this model's cache, so it can't run lanes. Pick another model.")
        return state

    def _restore(self, state: NDArray[np.uint8] | None) -> None:
        # The data goes too, since a NaN that is left in an unused cell can get through a mask.
        llama_cpp.llama_memory_clear(self._memory, True)
        if state is not None and not llama_cpp.llama_state_set_data(self.context, _pointer(state), len(state)):
            raise UserError("llama.cpp can't restore this model's cache, so it can't run lanes. Pick another model.")

    def _resize(self, needed: _Extent) -> None:
        if self.context:
            llama_cpp.llama_free(self.context)
        self.context, self._capacity = None, _Extent()
        capacity = _Extent(
            max(_FEWEST_CELLS, needed.cells * 3 // 2), min(MAX_ROWS, max(_FEWEST_ROWS, needed.rows * 5 // 4))
        )
        parameters = self._parameters
        parameters.n_ctx, parameters.n_seq_max = capacity.cells, FIRST_ROW + capacity.rows
        parameters.n_batch = parameters.n_ubatch = MAX_TOKENS
        parameters.kv_unified = parameters.swa_full = True
        self.context = llama_cpp.llama_init_from_model(self._model, parameters)
        if not self.context:
            raise MemoryError
        self._capacity = capacity


def _pointer(state: NDArray[np.uint8]) -> Any:
    return state.ctypes.data_as(ctypes.POINTER(ctypes.c_uint8))
