"""A decoder as stages of kernel steps, and rows of tokens that it reads into a paged cache."""

import copy
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from steertui.model.backends.fused import weights
from steertui.model.backends.fused.architecture import Architecture, rope_table
from steertui.model.backends.fused.matrix import TILE, Matrix, blank, padded
from steertui.model.backends.fused.operations import (
    PAGE,
    Attend,
    Gate,
    Norm,
    Operation,
    Project,
    activations,
    page_shape,
)
from steertui.model.backends.fused.program import NAME, SIDE, Program
from steertui.model.backends.interface import Floats, LayerPush, Output
from steertui.model.folder import StoredTensor
from steertui.model.setup import Precision

_SHAPES_KEPT = 4


@dataclass(frozen=True)
class _Pass:
    """Fixed buffers for one shape of input, and the program that runs on them."""

    hidden: Floats  # [rows, positions, hidden size]
    positions: Tensor
    pages: Tensor
    logits: Tensor
    program: Program
    """Each layer is a stage, and the logits are one more."""


class FusedBackend:
    def __init__(
        self,
        config: Any,
        architecture: Architecture,
        stored: Mapping[str, StoredTensor],
        precision: Precision,
        context: int,
        report: Callable[[float], None],
    ) -> None:
        self.weights = weights.read(architecture, stored, precision, SIDE, report)
        self.kernel, self.vocabulary, self.layer_count = NAME, architecture.vocabulary, len(self.weights.blocks)
        self._architecture, self._context = architecture, context
        self._dtype: torch.dtype = getattr(torch, precision.dtype)
        self._rope = {kind: rope_table(config, kind, architecture.head_dim, context) for kind in set(architecture.rope)}
        self._passes: dict[int, _Pass] = {}

    def batch(self, padding: Sequence[int] = ()) -> "PagedBatch":
        return PagedBatch(self, padding)

    def new_page(self) -> Tensor:
        return blank(page_shape(self._architecture), self._dtype, "cpu")

    def part_of(self, page: Tensor, positions: int) -> Tensor:
        """Copy a page without the values of later positions. They would get a weight of 0, but may be infinite."""
        part = self.new_page().copy_(page)
        part[:, :, 1].unflatten(-1, (-1, PAGE, TILE))[..., positions:, :] = 0
        return part

    def forward(
        self,
        ids: Tensor,
        positions: Tensor,
        pages: Tensor,
        pushes: Mapping[int, LayerPush],
        capture: Collection[int],
        logits: bool,
    ) -> Output:
        if pages.shape[1] * PAGE > padded(self._context, PAGE) or int(positions.max()) >= self._context:
            raise ValueError(f"the text is longer than the context of {self._context:,} tokens")
        if not 0 <= int(ids.min()) <= int(ids.max()) < self.vocabulary:
            raise ValueError("a token is not in the model's vocabulary")
        architecture, buffers = self._architecture, self._pass(*ids.shape)
        buffers.positions.copy_(positions.flatten())
        buffers.pages[:, : pages.shape[1]] = pages
        embedded = self.weights.embedding.rows(ids.flatten())
        if architecture.gemma:
            embedded = embedded * architecture.hidden_size**0.5
        hidden = buffers.hidden
        hidden[:] = embedded.numpy().reshape(hidden.shape)

        # The kernels run on from one layer that is pushed or captured to the next.
        done, captured = 0, {}
        for layer in sorted({*pushes, *capture}):
            buffers.program.run(done, layer + 1)
            done = layer + 1
            if (push := pushes.get(layer)) is not None:
                with np.errstate(all="ignore"):  # The token loop reports an overflow.
                    hidden += push(hidden) if callable(push) else push
            if layer in capture:
                captured[layer] = hidden.copy()
        buffers.program.run(done, self.layer_count + logits)
        if not logits:
            return Output(np.empty(0, np.float32), captured)
        cap = architecture.logit_cap
        return Output(((buffers.logits / cap).tanh_().mul_(cap) if cap else buffers.logits.clone()).numpy(), captured)

    def _pass(self, rows: int, count: int) -> _Pass:
        """Only a pass of one token is kept for later: it comes again and again, and its buffers are small."""
        if count > 1:
            return self._plan(rows, count)
        self._passes[rows] = self._passes.pop(rows) if rows in self._passes else self._plan(rows, 1)
        if len(self._passes) > _SHAPES_KEPT:
            del self._passes[next(iter(self._passes))]
        return self._passes[rows]

    def _plan(self, rows: int, count: int) -> _Pass:
        shape, tokens, epsilon = self._architecture, rows * count, self._architecture.epsilon
        hidden, branch, normed = (activations(tokens, shape.hidden_size) for _ in range(3))
        qkv = activations(tokens, (shape.heads + 2 * shape.kv_heads) * shape.head_dim)
        queries = activations(tokens, shape.heads * padded(shape.head_dim, TILE))
        mixed = activations(tokens, shape.heads * shape.head_dim)
        gate_up, gated = activations(tokens, 2 * shape.intermediate_size), activations(tokens, shape.intermediate_size)
        last, logits = activations(rows, shape.hidden_size), activations(rows, shape.vocabulary)
        positions = blank((tokens,), torch.int64, "cpu")
        pages = blank((rows, padded(self._context, PAGE) // PAGE), torch.int64, "cpu")

        def onto_hidden(source: Tensor, matrix: Matrix, norm: Tensor | None) -> list[Operation]:
            if norm is None:
                return [Project(source, matrix, hidden, add=True)]
            return [Project(source, matrix, branch), Norm(branch, norm, epsilon, hidden, add=True)]

        stages: list[list[Operation]] = []
        for layer, block in enumerate(self.weights.blocks):
            norms, rope = (block.query_norm, block.key_norm), self._rope[shape.rope[layer]]
            stages.append(
                [
                    Norm(hidden, block.before_attention, epsilon, normed),
                    Project(normed, block.qkv, qkv),
                    Attend(qkv, shape, layer, *norms, rope, positions, pages, self._dtype, queries, mixed),
                    *onto_hidden(mixed, block.out, block.after_attention),
                    Norm(hidden, block.before_mlp, epsilon, normed),
                    Project(normed, block.gate_up, gate_up),
                    Gate(gate_up, shape.intermediate_size, shape.gelu, gated),
                    *onto_hidden(gated, block.down, block.after_mlp),
                ]
            )
        final_norm = Norm(hidden[count - 1 :: count], self.weights.norm, epsilon, last)
        stages.append([final_norm, Project(last, self.weights.head, logits)])
        by_row = hidden.view(rows, count, -1)[..., : shape.hidden_size].numpy()
        return _Pass(by_row, positions, pages, logits[:, : shape.vocabulary], Program(stages))


class PagedBatch:
    """A full page never changes, so rows that have read the same tokens share it."""

    def __init__(self, backend: FusedBackend, padding: Sequence[int]) -> None:
        self._backend = backend
        self._lengths = [-filler for filler in padding]
        self._pages: list[list[Tensor]] = [[] for _ in padding]

    @torch.inference_mode()
    def forward(
        self,
        tokens: Sequence[Sequence[int]],
        pushes: Mapping[int, LayerPush] = {},
        capture: Collection[int] = (),
        logits: bool = True,
    ) -> Output:
        if not self._lengths:
            self._lengths, self._pages = [0] * len(tokens), [[] for _ in tokens]
        count = len(tokens[0])
        positions = np.add.outer(self._lengths, np.arange(count))
        self._lengths = [length + count for length in self._lengths]
        addresses = np.zeros((len(tokens), max(0, padded(max(self._lengths), PAGE)) // PAGE), np.int64)
        for pages, length, row in zip(self._pages, self._lengths, addresses, strict=True):
            while len(pages) * PAGE < length:
                pages.append(self._backend.new_page())
            row[: len(pages)] = [page.data_ptr() for page in pages]
        return self._backend.forward(
            torch.tensor(tokens), torch.from_numpy(positions), torch.from_numpy(addresses), pushes, capture, logits
        )

    def fork(self, rows: Sequence[int]) -> "PagedBatch":
        return self._copy([(row, self._lengths[row]) for row in rows] if self._lengths else [])

    def prefix(self, row: int, length: int) -> "PagedBatch":
        return self._copy([(row, length)])

    @torch.inference_mode()
    def _copy(self, lengths: Sequence[tuple[int, int]]) -> "PagedBatch":
        other = copy.copy(self)
        other._lengths, other._pages = [length for _, length in lengths], []
        for row, length in lengths:
            full, rest = divmod(max(0, length), PAGE)
            pages = self._pages[row]
            other._pages.append(pages[:full] + ([self._backend.part_of(pages[full], rest)] if rest else []))
        return other
