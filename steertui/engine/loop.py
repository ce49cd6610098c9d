"""The token loop. Chat, building, calibration and verifying all run it, each with its own rows."""

import math
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from torch import Tensor

from steertui.engine.events import Ending
from steertui.engine.hooks import pushing
from steertui.engine.memory import Memory
from steertui.engine.options import Options
from steertui.engine.pushes import Push
from steertui.engine.sampling import Sampler
from steertui.model.load import Model
from steertui.model.network import Batch
from steertui.work import Work

Steer = Callable[[int], Sequence[Push]]
"""Gives each row's push for the token of this index. Called once for each token, just before its pass."""


@dataclass(frozen=True)
class Row:
    prompt: tuple[int, ...]
    follows: int | None = None
    """Makes this a shadow: it is fed the tokens of that earlier row."""
    given: Sequence[int] = ()
    """Tokens to take in place of the row's own choices, as long as they last."""


@dataclass(frozen=True)
class Step:
    index: int
    tokens: Mapping[int, int]
    """By row, for the rows that wrote one."""
    chosen: Sequence[int]
    """Each row's own choice. It differs from its token only where that was given."""
    logits: Tensor  # [rows, vocabulary]
    scores: Tensor  # [rows, vocabulary], after the penalty and the draw
    ended: Mapping[int, Ending]


def write(
    model: Model,
    rows: Sequence[Row],
    options: Options,
    steer: Steer,
    chunk: int,
    start: int = 0,
    stride: int = 1,
    begun: tuple[Batch, int] | None = None,
    memory: Memory | None = None,
) -> Iterator[Step | float]:
    """Advance all rows in one forward pass per token. While reading, yields the share read.

    The first `start` given tokens are only read, `stride` at a time. Rows that end stay in the batch, so
    its shape, and with it the rounding in one row, never depends on what another row wrote.

    `begun` has already read that many tokens of the prompt, unsteered. `memory` is left holding the last row.
    """
    first = steer(0)
    pushes = first if options.scope == "all" else [{}] * len(rows)
    twins = _split([row.prompt for row in rows], pushes)
    batch, logits = yield from _read_prompts(model, rows, pushes, twins, chunk, begun)
    sampler = Sampler(options, [row.prompt for row in rows], logits.device)
    sampler.saw([row.given[:start] for row in rows])
    pushed = [bool(push) for push in pushes]
    if memory:
        memory.hold(batch, len(rows) - 1, rows[-1].prompt)

    def advance(tokens: Sequence[Sequence[int]], index: int) -> Tensor:
        by_position = [steer(index + offset) for offset in range(len(tokens[0]))]
        for pushes in by_position:
            twins[:] = _split(twins, pushes)
        pushed[:] = map(bool, by_position[-1])
        with pushing(model, by_position):
            logits = batch.read(tokens)
        if memory:
            memory.extend(tokens[-1])
        return logits

    for at in range(0, start, stride):
        yield at / start
        logits = advance([row.given[at : min(at + stride, start)] for row in rows], at + 1)

    room = model.context - max(len(row.prompt) for row in rows)
    live = {number for number, row in enumerate(rows) if row.follows is None}
    fed = [row.prompt[-1] for row in rows]
    for index in range(start, min(options.max_tokens, room)):
        if index > start:
            logits = advance([[token] for token in fed], index)
        scores = sampler.scores(logits, index, pushed)
        best, finite = _best(scores)
        chosen = [best[twin] for twin in twins]
        tokens: dict[int, int] = {}
        ended: dict[int, Ending] = {}
        for number, row in enumerate(rows):
            if row.follows is not None:
                fed[number] = fed[row.follows]
            elif number in live and not finite[number]:
                ended[number] = "error"
            elif number in live:
                tokens[number] = fed[number] = row.given[index] if index < len(row.given) else chosen[number]
                if fed[number] in model.end_tokens:
                    ended[number] = "end"
                elif index + 1 in (options.max_tokens, room):
                    ended[number] = "limit" if index + 1 == options.max_tokens else "context"
        sampler.saw([[token] for token in fed])
        live -= ended.keys()
        yield Step(index, tokens, chosen, logits, scores, ended)
        if not live:
            return


def _best(scores: Tensor) -> tuple[list[int], list[bool]]:
    """Each row's choice, and whether its score is a number. A NaN counts as the largest."""
    if scores.is_cpu:  # NumPy's argmax is ten times as fast.
        best = scores.numpy().argmax(1)
        return best.tolist(), np.isfinite(scores.numpy()[range(len(best)), best]).tolist()
    top = scores.max(1)
    return top.indices.tolist(), [math.isfinite(it) for it in top.values.tolist()]


def _split(kinds: Sequence[Hashable], pushes: Sequence[Push]) -> list[int]:
    """For each row, the first row of its kind that gets the same push: its twin.

    Twins are one computation, but a kernel may round them differently by their place in the batch. They
    take one token, so that at strength 0 the steered lane is exactly the plain one.
    """
    first: dict[Hashable, int] = {}
    keys = zip(kinds, (id(push) if push else None for push in pushes), strict=True)
    return [first.setdefault(key, number) for number, key in enumerate(keys)]


def _read_prompts(
    model: Model,
    rows: Sequence[Row],
    pushes: Sequence[Push],
    twins: Sequence[int],
    chunk: int,
    begun: tuple[Batch, int] | None,
) -> Work[tuple[Batch, Tensor]]:
    """Read each prompt once for a row and all its twins."""
    distinct = sorted(set(twins))
    prompts = [rows[number].prompt for number in distinct]
    longest = max(map(len, prompts))
    padded = [prompt[:1] * (longest - len(prompt)) + prompt for prompt in prompts]
    batch, known = begun or (model.network.batch([longest - len(prompt) for prompt in prompts]), 0)
    stride = max(1, chunk // len(distinct))
    for at in range(known, longest, stride):
        yield (at - known) / (longest - known)
        with pushing(model, [[pushes[number] for number in distinct]]):
            logits = batch.read([prompt[at : at + stride] for prompt in padded], logits=at + stride >= longest)
    source = [distinct.index(twin) for twin in twins]
    return batch.fork(source), logits[source]
