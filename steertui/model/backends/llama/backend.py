"""Run forward passes on llama.cpp. A batch is a view of a cache that the other process holds, so a fork is free."""

import copy
import itertools
import weakref
from collections import deque
from collections.abc import Collection, Mapping, Sequence
from typing import Any, Literal

import numpy as np

from steertui.common.errors import UserError
from steertui.model.backends.interface import NO_PUSHES, Floats, LayerPushes, Output, Rows, Sampled, TokenQuery
from steertui.model.backends.llama.messages import FILLER, MAX_ROWS, Loaded, Pass, Source
from steertui.model.backends.llama.process import LlamaProcess


class LlamaBackend:
    name = "llama.cpp"
    torch_device = "cpu"  # PyTorch may not reach the GPU that llama.cpp runs on.
    shares_cache = rounds_inputs = True
    batch_invariant = has_gradients = False
    differentiable_module: Any = None

    def __init__(self, process: LlamaProcess, loaded: Loaded, kernel: str, chunk: int) -> None:
        """`chunk` is the number of tokens in a pass of a prefill."""
        self.process, self.kernel, self.chunk = process, kernel, chunk
        self.vocabulary, self.layer_count = len(loaded.vocabulary.pieces), loaded.layer_count
        self.recurrent = loaded.recurrent
        self.cache_numbers = itertools.count()
        self.released: deque[int] = deque()

    def batch(self, padding: Sequence[int] = ()) -> "LlamaBatch":
        return LlamaBatch(self, padding)


class _Cache:
    """What one pass has left in the other process. It never changes, and is released when no batch refers to it."""

    def __init__(self, backend: LlamaBackend) -> None:
        self.number = next(backend.cache_numbers)
        weakref.finalize(self, backend.released.append, self.number)


class LlamaBatch:
    def __init__(self, backend: LlamaBackend, padding: Sequence[int]) -> None:
        self._backend = backend
        self._cache: _Cache | None = None
        self._is_cut = False
        # These have an entry for each row. Before the first pass, one entry may stand for all rows.
        self._filler = np.array(padding or [0], np.int32)
        self._lengths = np.zeros_like(self._filler)
        self._cache_rows = np.zeros_like(self._filler)
        self._whole_chunks = 0
        """How many tokens the batch began with as a lone row, unpushed, and in passes of a whole chunk."""

    def forward(
        self, tokens: Rows, pushes: LayerPushes = NO_PUSHES, capture: Collection[int] = (), logits: bool = True
    ) -> Output:
        output: Output = self._run(tokens, pushes, capture, "last" if logits else "none")
        return Output(output.logits[:, 0], output.layers) if logits else output

    def step(
        self, tokens: Rows, pushes: LayerPushes, capture: Collection[int], query: TokenQuery
    ) -> tuple[list[Sampled], Mapping[int, Floats]]:
        sampled, layers = self._run(tokens, pushes, capture, "last", query)
        return sampled, layers

    def logits_at_each(self, tokens: Rows, pushes: LayerPushes = NO_PUSHES) -> Floats:
        logits: Floats = self._run(tokens, pushes, (), "each").logits
        return logits

    def fork(self, rows: Sequence[int]) -> "LlamaBatch":
        forked, index = copy.copy(self), list(rows)
        forked._filler, forked._lengths = self._filler[index], self._lengths[index]
        forked._cache_rows = self._cache_rows[index]
        return forked

    def reusable(self, length: int) -> int:
        """llama.cpp rounds by the shape of a pass, so only the passes that every prefill would make can be kept."""
        chunk = self._backend.chunk
        return 0 if self._backend.recurrent else min(length, self._whole_chunks) // chunk * chunk

    def prefix(self, row: int, length: int, padding: Sequence[int] = (0,)) -> "LlamaBatch | None":
        is_cut = length != self._lengths[row]
        if is_cut and length != self.reusable(length):
            return None
        batch = self.fork([row] * len(padding))
        batch._filler, batch._lengths = np.array(padding, np.int32), np.full(len(padding), length, np.int32)
        batch._is_cut, batch._whole_chunks = self._is_cut or is_cut, min(length, self._whole_chunks)
        return batch

    def _run(
        self,
        tokens: Rows,
        pushes: LayerPushes,
        capture: Collection[int],
        logits: Literal["none", "last", "each"],
        query: TokenQuery | None = None,
    ) -> Any:
        """Return what `Host.forward` does, or with a query what `Host.step` does."""
        backend, ids = self._backend, np.array(tokens, np.int32)  # [rows, positions]
        rows, width = ids.shape
        if rows > MAX_ROWS:
            raise UserError(f"llama.cpp runs {MAX_ROWS} rows together at most, and this needs {rows}.")
        filler, lengths = np.broadcast_to(self._filler, rows), np.broadcast_to(self._lengths, rows)
        offsets = np.arange(width, dtype=np.int32) - filler[:, None]
        positions = np.where(offsets < 0, FILLER, lengths[:, None] + offsets).astype(np.int32)
        source = Source()
        if self._cache:
            cut = int(lengths[0]) if self._is_cut else None
            source = Source(self._cache.number, tuple(self._cache_rows.tolist()), cut)
        if (rows, width, lengths[0], filler[0]) == (1, backend.chunk, self._whole_chunks, 0) and not pushes:
            self._whole_chunks += width

        # If no other batch has the old cache, this releases it, and the other process then changes it in place.
        self._cache, self._cache_rows, self._is_cut = _Cache(backend), np.arange(rows, dtype=np.int32), False
        self._filler, self._lengths = np.maximum(filler - width, 0), lengths + np.maximum(width - filler, 0)
        released = tuple(backend.released.popleft() for _ in range(len(backend.released)))
        computed = {layer: push for layer, push in pushes.items() if callable(push)}
        fixed = {layer: None if callable(push) else push for layer, push in pushes.items()}
        job = Pass(source, self._cache.number, released, ids, positions, fixed, tuple(capture), logits)
        call = ("step", job, query) if query else ("forward", job)
        return backend.process.call(*call, answer=lambda layer, hidden: computed[layer](hidden))
