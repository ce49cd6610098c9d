"""A decoder as stages of kernel steps, and rows of tokens that it reads into a paged cache."""

import copy
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from steertui.model.fused.design import Design, rotation_table
from steertui.model.fused.matrix import TILE, Matrix, blank, padded
from steertui.model.fused.steps import PAGE, Attend, Gate, Kernels, Norm, Project, Run, Step, activations, page_shape
from steertui.model.fused.weights import Weights

_SHAPES_KEPT = 4


@dataclass(frozen=True)
class _Pass:
    """Fixed buffers for one shape of input. Each layer is a stage, and the logits are one more."""

    hidden: Tensor  # [rows, positions, width]
    positions: Tensor
    pages: Tensor
    logits: Tensor
    run: Run


class FusedNetwork:
    def __init__(
        self, config: Any, design: Design, weights: Weights, kernels: Kernels, dtype: torch.dtype, context: int
    ) -> None:
        self.kernel, self.vocabulary = kernels.NAME, design.vocabulary
        self.layers: tuple[nn.Module, ...] = tuple(nn.Identity() for _ in weights.blocks)
        """Stand-ins. One that has a hook is called on its layer's output."""
        self.weights = weights
        self._design, self._kernels, self._dtype, self._context = design, kernels, dtype, context
        self._device = weights.norm.device
        self._rotations = {
            it: rotation_table(config, it, design.head_width, context).to(self._device) for it in set(design.rotations)
        }
        self._passes: dict[int, _Pass] = {}

    def batch(self, padding: Sequence[int] = ()) -> "PagedBatch":
        return PagedBatch(self, padding)

    def new_page(self) -> Tensor:
        return blank(page_shape(self._design), self._dtype, self._device)

    def part_of(self, page: Tensor, positions: int) -> Tensor:
        """A copy without the values of later positions. They would get a weight of 0, but may be infinite."""
        part = self.new_page().copy_(page)
        part[:, :, 1].unflatten(-1, (-1, PAGE, TILE))[..., positions:, :] = 0
        return part

    def forward(self, ids: Tensor, positions: Tensor, pages: Tensor, logits: bool) -> Tensor:
        if pages.shape[1] * PAGE > padded(self._context, PAGE) or int(positions.max()) >= self._context:
            raise ValueError(f"the text is longer than the context of {self._context:,} tokens")
        if not 0 <= int(ids.min()) <= int(ids.max()) < self.vocabulary:
            raise ValueError("a token is not in the model's vocabulary")
        design, work = self._design, self._pass(*ids.shape)
        work.positions.copy_(positions.flatten(), non_blocking=True)
        work.pages[:, : pages.shape[1]] = pages.to(self._device, non_blocking=True)
        embedded = self.weights.embedding.rows(ids.flatten().to(self._device, non_blocking=True))
        work.hidden.copy_((embedded * design.width**0.5 if design.gemma else embedded).view(work.hidden.shape))
        done = 0
        for number, layer in enumerate(self.layers):
            if layer._forward_hooks:
                work.run(done, number + 1)
                done = number + 1
                if (changed := layer(work.hidden)) is not work.hidden:
                    work.hidden.copy_(changed)
        work.run(done, len(self.layers) + logits)
        if not logits:
            return torch.empty(0)
        cap = design.logit_cap
        return (work.logits / cap).tanh_().mul_(cap) if cap else work.logits.clone()

    def _pass(self, rows: int, count: int) -> _Pass:
        """Only a step of one token is kept: it comes again and again, and its buffers are small."""
        if count > 1:
            return self._plan(rows, count)
        self._passes[rows] = self._passes.pop(rows) if rows in self._passes else self._plan(rows, 1)
        if len(self._passes) > _SHAPES_KEPT:
            del self._passes[next(iter(self._passes))]
        return self._passes[rows]

    def _plan(self, rows: int, count: int) -> _Pass:
        design, tokens, device = self._design, rows * count, self._device
        operand, epsilon = self._kernels.operand(self._dtype), design.epsilon

        def room(width: int, dtype: torch.dtype = torch.float32, tokens: int = tokens) -> Tensor:
            return activations(tokens, width, dtype, device)

        hidden, branch, normed = room(design.width), room(design.width), room(design.width, operand)
        qkv = room((design.heads + 2 * design.kv_heads) * design.head_width)
        queries = room(design.heads * padded(design.head_width, TILE), operand)
        mixed = room(design.heads * design.head_width, operand)
        gate_up, gated = room(2 * design.inner), room(design.inner, operand)
        last, logits = room(design.width, operand, rows), room(design.vocabulary, tokens=rows)
        positions = blank((tokens,), torch.int64, device)
        pages = blank((rows, padded(self._context, PAGE) // PAGE), torch.int64, device)

        def onto_hidden(source: Tensor, matrix: Matrix, norm: Tensor | None) -> list[Step]:
            if norm is None:
                return [Project(source, matrix, hidden, add=True)]
            return [Project(source, matrix, branch), Norm(branch, norm, epsilon, hidden, add=True)]

        def stages() -> Iterator[list[Step]]:
            for number, block in enumerate(self.weights.blocks):
                norms, rotations = (block.query_norm, block.key_norm), self._rotations[design.rotations[number]]
                yield [
                    Norm(hidden, block.before_attention, epsilon, normed),
                    Project(normed, block.qkv, qkv),
                    Attend(qkv, design, number, *norms, rotations, positions, pages, self._dtype, queries, mixed),
                    *onto_hidden(mixed, block.out, block.after_attention),
                    Norm(hidden, block.before_mlp, epsilon, normed),
                    Project(normed, block.gate_up, gate_up),
                    Gate(gate_up, design.inner, design.gelu, gated),
                    *onto_hidden(gated, block.down, block.after_mlp),
                ]
            yield [
                Norm(hidden[count - 1 :: count], self.weights.norm, epsilon, last),
                Project(last, self.weights.head, logits),
            ]

        run = self._kernels.prepare(list(stages()), often=count == 1)
        by_row = hidden.view(rows, count, -1)[..., : design.width]
        return _Pass(by_row, positions, pages, logits[:, : design.vocabulary], run)


class PagedBatch:
    """A full page never changes, so rows that have read the same tokens share it."""

    def __init__(self, network: FusedNetwork, padding: Sequence[int]) -> None:
        self._network = network
        self._lengths = [-filler for filler in padding]
        self._pages: list[list[Tensor]] = [[] for _ in padding]

    @torch.inference_mode()
    def read(self, tokens: Sequence[Sequence[int]], logits: bool = True) -> Tensor:
        if not self._lengths:
            self._lengths, self._pages = [0] * len(tokens), [[] for _ in tokens]
        count = len(tokens[0])
        positions = np.add.outer(self._lengths, np.arange(count))
        self._lengths = [length + count for length in self._lengths]
        addresses = np.zeros((len(tokens), max(0, padded(max(self._lengths), PAGE)) // PAGE), np.int64)
        for pages, length, row in zip(self._pages, self._lengths, addresses, strict=True):
            while len(pages) * PAGE < length:
                pages.append(self._network.new_page())
            row[: len(pages)] = [page.data_ptr() for page in pages]
        return self._network.forward(
            torch.tensor(tokens), torch.from_numpy(positions), torch.from_numpy(addresses), logits
        )

    def fork(self, rows: Sequence[int]) -> "PagedBatch":
        return self._copy([(row, self._lengths[row]) for row in rows] if self._lengths else [])

    def start_of(self, row: int, length: int) -> "PagedBatch":
        return self._copy([(row, length)])

    @torch.inference_mode()
    def _copy(self, lengths: Sequence[tuple[int, int]]) -> "PagedBatch":
        other = copy.copy(self)
        other._lengths, other._pages = [length for _, length in lengths], []
        for row, length in lengths:
            full, rest = divmod(max(0, length), PAGE)
            pages = self._pages[row]
            other._pages.append(pages[:full] + ([self._network.part_of(pages[full], rest)] if rest else []))
        return other
