"""Run a decoder as a program of kernel operations, on rows of tokens that have a paged key-value cache."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from steertui.model.backends.fused import operations, weights
from steertui.model.backends.fused.architecture import Architecture, rope_table
from steertui.model.backends.fused.matmul import byte_dots
from steertui.model.backends.fused.matrix import TILE, Matrix, blank, padded
from steertui.model.backends.fused.matrix_cache import MatrixCache
from steertui.model.backends.fused.operations import PAGE, Attend, Gate, Norm, Operation, Project, activations
from steertui.model.backends.fused.program import Program
from steertui.model.backends.interface import NO_PUSHES, Floats, LayerPushes, Output, Rows, Sampled, TokenQuery
from steertui.model.backends.sampling import sample
from steertui.model.setup import Precision
from steertui.model.sources.folder import StoredTensors

_PASSES_KEPT = 4


@dataclass(frozen=True)
class _Pass:
    """Fixed buffers for one shape of input, and the program that runs on them."""

    hidden: Floats  # [rows, positions, hidden size]
    positions: Tensor
    pages: Tensor
    logits: Tensor  # [rows, vocabulary], or [rows × positions, vocabulary]
    program: Program
    """Each layer is a stage, and the logits are one more."""


class FusedBackend:
    name, torch_device = "fused", "cpu"
    shares_cache = batch_invariant = has_gradients = True
    differentiable_module: Any = None

    def __init__(
        self,
        config: Any,
        architecture: Architecture,
        stored: StoredTensors,
        precision: Precision,
        context: int,
        report: Callable[[float], None],
        round_inputs: bool = True,
    ) -> None:
        self.kernel, side = byte_dots(precision.quantize != "none", round_inputs)
        self.rounds_inputs = side > 1
        cache = MatrixCache(sorted({tensor.path for tensor in stored.values()}), precision)
        self.weights = weights.read(architecture, stored, precision, side, cache, report)
        self.vocabulary, self.layer_count = architecture.vocabulary, len(self.weights.blocks)
        self._architecture, self._context = architecture, context
        self._dtype: torch.dtype = getattr(torch, precision.dtype)
        self._rope = {kind: rope_table(config, kind, architecture.head_dim, context) for kind in set(architecture.rope)}
        self._passes: dict[int, _Pass] = {}

    def batch(self, padding: Sequence[int] = ()) -> "PagedBatch":
        return PagedBatch(self, padding)

    def new_page(self) -> Tensor:
        return blank(operations.page_shape(self._architecture), self._dtype)

    def part_of(self, page: Tensor, positions: int) -> Tensor:
        """Copy a page without the values of later positions. They would get a weight of 0, but may be infinite."""
        part = self.new_page()
        np.copyto(part.view(torch.uint8).numpy(), page.view(torch.uint8).numpy())
        part[:, :, 1].unflatten(-1, (-1, PAGE, TILE))[..., positions:, :] = 0
        return part

    def forward(
        self,
        ids: Tensor,
        positions: Tensor,
        pages: Tensor,
        pushes: LayerPushes,
        capture: Collection[int],
        logits: bool,
        at_each: bool = False,
    ) -> Output:
        """With `at_each`, the logits are [rows, positions, vocabulary], and not only those of the last position."""
        if pages.shape[1] * PAGE > padded(self._context, PAGE) or int(positions.max()) >= self._context:
            raise ValueError(f"the text is longer than the context of {self._context:,} tokens")
        if not 0 <= int(ids.min()) <= int(ids.max()) < self.vocabulary:
            raise ValueError("a token is not in the model's vocabulary")
        architecture, buffers = self._architecture, self._pass(len(ids), ids.shape[1], at_each)
        buffers.positions.copy_(positions.flatten())
        buffers.pages[:, : pages.shape[1]] = pages
        embedded = self.weights.embedding.rows(ids.flatten())
        hidden = buffers.hidden
        hidden[:] = embedded.numpy().reshape(hidden.shape) * np.float32(architecture.embedding_scale)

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
        buffers.program.run(done, self.layer_count + 1 if logits else self.layer_count)
        if not logits:
            return Output(np.empty(0, np.float32), captured)
        # NumPy does this on one thread. PyTorch would wait for each of its threads, even one whose core is taken.
        scores = buffers.logits.numpy() / np.float32(architecture.logit_divisor)
        if cap := architecture.logit_cap:
            torch.from_numpy(scores).div_(cap).tanh_().mul_(cap)
        return Output(scores.reshape(*ids.shape, -1) if at_each else scores, captured)

    def _pass(self, rows: int, count: int, at_each: bool) -> _Pass:
        """Build a pass of `count` tokens per row. Only those of one token are kept: they recur, and are small."""
        if count > 1:
            return self._build_pass(rows, count, at_each)
        self._passes[rows] = self._passes.pop(rows) if rows in self._passes else self._build_pass(rows, 1)
        if len(self._passes) > _PASSES_KEPT:
            del self._passes[next(iter(self._passes))]
        return self._passes[rows]

    def _build_pass(self, rows: int, count: int, at_each: bool = False) -> _Pass:
        arch, epsilon = self._architecture, self._architecture.epsilon
        tokens = rows * count
        hidden, branch, normed = (activations(tokens, arch.hidden_size) for _ in range(3))
        qkv = activations(tokens, (arch.heads + 2 * arch.kv_heads) * arch.head_dim)
        queries = activations(tokens, arch.heads * padded(arch.head_dim, TILE))
        mixed = activations(tokens, arch.heads * arch.head_dim)
        gate_up, gated = activations(tokens, 2 * arch.intermediate_size), activations(tokens, arch.intermediate_size)
        scored = hidden if at_each else hidden[count - 1 :: count]
        last, logits = activations(len(scored), arch.hidden_size), activations(len(scored), arch.vocabulary)
        positions = blank((tokens,), torch.int64)
        pages = blank((rows, padded(self._context, PAGE) // PAGE), torch.int64)

        def add_to_hidden(source: Tensor, matrix: Matrix, norm: Tensor | None) -> list[Operation]:
            if norm is None:
                return [Project(source, matrix, hidden, add=True)]
            return [Project(source, matrix, branch), Norm(branch, norm, epsilon, hidden, add=True)]

        stages: list[list[Operation]] = []
        for layer, block in enumerate(self.weights.blocks):
            norms, rope = (block.query_norm, block.key_norm), self._rope[arch.rope[layer]]
            stage: list[Operation] = [
                Norm(hidden, block.before_attention, epsilon, normed),
                Project(normed, block.qkv, qkv),
                Attend(qkv, arch, layer, *norms, rope, positions, pages, self._dtype, queries, mixed),
                *add_to_hidden(mixed, block.out, block.after_attention),
                Norm(hidden, block.before_mlp, epsilon, normed),
                Project(normed, block.gate_up, gate_up),
                Gate(gate_up, arch.intermediate_size, arch.gelu, arch.residual_scale, gated),
                *add_to_hidden(gated, block.down, block.after_mlp),
            ]
            stages.append(stage)
        final_norm = Norm(scored, self.weights.norm, epsilon, last)
        stages.append([final_norm, Project(last, self.weights.head, logits)])
        by_row = hidden.view(rows, count, -1)[..., : arch.hidden_size].numpy()
        return _Pass(by_row, positions, pages, logits[:, : arch.vocabulary], Program(stages))


class PagedBatch:
    """Rows whose caches are lists of pages. A full page never changes, so rows that start alike share it."""

    def __init__(self, backend: FusedBackend, padding: Sequence[int]) -> None:
        self._backend = backend
        self._lengths, self._filler = [0] * len(padding), list(padding)
        self._pages: list[list[Tensor]] = [[] for _ in padding]

    @torch.inference_mode()
    def forward(
        self, tokens: Rows, pushes: LayerPushes = NO_PUSHES, capture: Collection[int] = (), logits: bool = True
    ) -> Output:
        return self._backend.forward(*self._add(tokens), pushes, capture, logits)

    def step(
        self, tokens: Rows, pushes: LayerPushes, capture: Collection[int], query: TokenQuery
    ) -> tuple[list[Sampled], Mapping[int, Floats]]:
        output = self.forward(tokens, pushes, capture)
        return sample(output.logits, query), output.layers

    @torch.inference_mode()
    def logits_at_each(self, tokens: Rows, pushes: LayerPushes = NO_PUSHES) -> Floats:
        return self._backend.forward(*self._add(tokens), pushes, (), logits=True, at_each=True).logits

    def _add(self, tokens: Rows) -> tuple[Tensor, Tensor, Tensor]:
        """Make room for these tokens. Give their ids, their positions, and the addresses of each row's pages."""
        if not self._lengths:
            self._lengths, self._filler, self._pages = [0] * len(tokens), [0] * len(tokens), [[] for _ in tokens]
        count = len(tokens[0])
        offsets = np.arange(count) - np.array(self._filler)[:, None]
        positions = np.where(offsets < 0, -1, offsets + np.array(self._lengths)[:, None])
        self._lengths = [
            length + max(0, count - filler) for length, filler in zip(self._lengths, self._filler, strict=True)
        ]
        self._filler = [max(0, filler - count) for filler in self._filler]
        addresses = np.zeros((len(tokens), padded(max(self._lengths), PAGE) // PAGE), np.int64)
        for pages, length, row in zip(self._pages, self._lengths, addresses, strict=True):
            while len(pages) * PAGE < length:
                pages.append(self._backend.new_page())
            row[: len(pages)] = [page.data_ptr() for page in pages]
        return torch.tensor(tokens), torch.from_numpy(positions), torch.from_numpy(addresses)

    def fork(self, rows: Sequence[int]) -> "PagedBatch":
        return self._copy([(row, self._lengths[row], self._filler[row]) for row in rows] if self._lengths else [])

    def reusable(self, length: int) -> int:
        return length

    def prefix(self, row: int, length: int, padding: Sequence[int] = (0,)) -> "PagedBatch":
        return self._copy([(row, length, filler) for filler in padding])

    @torch.inference_mode()
    def _copy(self, prefixes: Sequence[tuple[int, int, int]]) -> "PagedBatch":
        """Make a batch with a row for each (row, length, filler to come): that many first tokens of that row here."""
        batch = PagedBatch(self._backend, ())
        for row, length, filler in prefixes:
            full, rest = divmod(length, PAGE)
            pages = self._pages[row][:full]
            if rest:
                pages.append(self._backend.part_of(self._pages[row][full], rest))
            batch._lengths.append(length)
            batch._filler.append(filler)
            batch._pages.append(pages)
        return batch
