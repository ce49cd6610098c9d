"""Capture activations: those of each token of a text, or their means over a span of each of many examples."""

import itertools
import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from steertui.common.errors import UserError
from steertui.common.jobs import Job
from steertui.model.backends.interface import Batch, Floats
from steertui.model.model import Model

_ENORMOUS = 10
"""A token is left out of a mean if its activation is this many times as long as another token's."""


@dataclass(frozen=True)
class Example:
    context: tuple[int, ...]
    """The tokens before the span, left out of the mean. There must be one: a first token's activation is enormous."""
    span: tuple[int, ...]


def capture(model: Model, examples: Sequence[Example], chunk: int) -> Iterator[dict[int, Floats]]:
    """After each forward pass of about `chunk` tokens, yield the new means [layers, hidden size] by example index.

    The prefix that all contexts share is prefilled once, and so is each distinct context. The rows of a pass have
    contexts of one length, so padding only ever follows the tokens that count, and can't reach them.
    """
    shared = len(os.path.commonprefix([example.context for example in examples]))
    root = model.backend.batch()
    yield from _prefill(root, [examples[0].context[:shared]], chunk)
    for group in _groups(examples, shared, chunk, model.max_rows):
        contexts = list(dict.fromkeys(examples[index].context[shared:] for index in group))
        batch = root.fork([0] * len(contexts))
        yield from _prefill(batch, contexts, chunk)
        batch = batch.fork([contexts.index(examples[index].context[shared:]) for index in group])
        means = _mean_over(model, batch, [examples[index].span for index in group])
        yield dict(zip(group, means, strict=True))


def each_token(model: Model, tokens: Sequence[int], layers: Sequence[int]) -> Job[Floats]:
    """Capture every token's activations at the given layers, as [layers, tokens, hidden size]."""
    if len(tokens) > model.context:
        raise UserError(f"The text has {len(tokens):,} tokens, and the model reads {model.context:,} at most.")
    batch = model.backend.batch()
    activations = np.empty((len(layers), len(tokens), model.hidden_size), np.float32)
    for start in range(0, len(tokens), model.chunk):
        yield start / len(tokens)
        output = batch.forward([tokens[start : start + model.chunk]], capture=layers, logits=False)
        for index, layer in enumerate(layers):
            activations[index, start : start + model.chunk] = output.layers[layer][0]
    return activations


def _prefill(batch: Batch, rows: Sequence[Sequence[int]], chunk: int) -> Iterator[dict[int, Floats]]:
    stride = max(1, chunk // len(rows))
    for start in range(0, len(rows[0]), stride):
        batch.forward([row[start : start + stride] for row in rows], logits=False)
        yield {}


def _groups(examples: Sequence[Example], shared: int, chunk: int, max_rows: int) -> Iterator[list[int]]:
    """Yield the indices of examples whose contexts have one length, in groups of about `chunk` tokens at most."""
    order = sorted(range(len(examples)), key=lambda index: (len(examples[index].context), examples[index].context))
    for length, indices in itertools.groupby(order, key=lambda index: len(examples[index].context)):
        group: list[int] = []
        longest = length - shared
        for index in indices:
            longest = max(longest, len(examples[index].span))
            if group and ((len(group) + 1) * longest > chunk or len(group) == max_rows):
                yield group
                group = []
            group.append(index)
        yield group


def _mean_over(model: Model, batch: Batch, spans: Sequence[tuple[int, ...]]) -> Floats:
    longest = max(map(len, spans))
    padded = [span + span[-1:] * (longest - len(span)) for span in spans]
    sums = np.zeros((len(spans), model.layer_count, model.hidden_size))
    counts, shortest = np.zeros(len(spans)), np.full(len(spans), np.inf)
    for start in range(0, longest, model.chunk):
        tokens = [row[start : start + model.chunk] for row in padded]
        layers = batch.forward(tokens, capture=range(model.layer_count), logits=False).layers
        for row, span in enumerate(spans):
            # Some models give an enormous activation to a raw text's first word too.
            lengths = np.linalg.norm(layers[model.layer_count // 2][row, : max(0, len(span) - start)], axis=-1)
            shortest[row] = lengths.min(initial=shortest[row])
            usual = np.flatnonzero(~(lengths > _ENORMOUS * shortest[row]))
            counts[row] += len(usual)
            for layer, hidden in layers.items():
                sums[row, layer] += hidden[row, usual].sum(0, dtype=np.float64)
    return np.asarray(sums / counts[:, None, None], np.float32)  # [rows, layers, hidden size]
