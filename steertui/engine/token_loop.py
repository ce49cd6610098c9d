"""Run the token loop. Chat, building, calibration, tuning and verifying all use it, each with its own rows."""

import os
from collections.abc import Callable, Collection, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass

from steertui.common.jobs import Job
from steertui.engine.events import Ending
from steertui.engine.options import Options
from steertui.engine.prefix_cache import Prefix, PrefixCache
from steertui.engine.sampling import Sampler, choose
from steertui.engine.shrinking_batch import ShrinkingBatch
from steertui.model.backends.interface import Batch, Floats, Output
from steertui.model.model import Model
from steertui.steering.pushes import Push, for_batch


@dataclass(frozen=True)
class Row:
    """One sequence of the batch."""

    prompt: tuple[int, ...]
    follows: int | None = None
    """If this row is a shadow, the number of the earlier row whose tokens it is fed."""
    given: Sequence[int] = ()
    """Tokens to take in place of the row's own choices, for as long as they last."""


@dataclass(frozen=True)
class Step:
    """What one forward pass gave."""

    index: int
    tokens: Mapping[int, int]
    """The token of each row that generated one."""
    chosen: Sequence[int]
    """Each row's own choice. It differs from the row's token only where that was given."""
    output: Output
    penalised: Floats  # [rows, vocabulary], after the penalties
    scores: Floats  # [rows, vocabulary], after the cuts and the draw too
    ended: Mapping[int, Ending]


def generate(
    model: Model,
    rows: Sequence[Row],
    options: Options,
    steer: Callable[[int], Sequence[Push]],
    chunk: int,
    *,
    capture: Callable[[int], Collection[int]] = lambda index: (),
    start: int = 0,
    stride: int = 1,
    prefix: Prefix | None = None,
    prefix_cache: PrefixCache | None = None,
    dropped: Collection[int] = (),
) -> Iterator[Step | float]:
    """Advance all rows in one forward pass for each token. During the prefill, yield the share of it that is done.

    `steer` gives each row's push for the token of an index, and is called just before that token's pass. `capture`
    gives the layers whose output its step should hold. The first `start` given tokens belong to the prefill, and go
    in `stride` at a time. `prefix` holds the start of every prompt already, and `prefix_cache` gets the last row.
    Rows that end stay in the batch, so that a row's rounding never depends on another row's tokens. A row leaves only
    when the caller adds it to `dropped`, between two steps.
    """
    first_pushes = steer(0)
    pushes = first_pushes if options.scope == "all" else [{}] * len(rows)
    twins = _twins([row.prompt for row in rows], pushes)
    batch, output = yield from _prefill(model, rows, pushes, twins, chunk, prefix)
    if prefix_cache:
        prefix_cache.remember(batch, len(rows) - 1, rows[-1].prompt)
    running = ShrinkingBatch(batch, len(rows), model.hidden_size)
    sampler = Sampler(options, [row.prompt for row in rows])
    sampler.add_tokens([row.given[:start] for row in rows])

    def advance(tokens: Sequence[Sequence[int]], index: int) -> Output:
        nonlocal pushes, twins
        by_position = [steer(index + offset) for offset in range(len(tokens[0]))]
        for pushes in by_position:
            twins = _twins(twins, pushes)
        output = running.forward(tokens, by_position, capture(index + len(tokens[0]) - 1))
        if prefix_cache:
            prefix_cache.extend(tokens[-1])
        return output

    for at in range(0, start, stride):
        yield at / start
        output = advance([row.given[at : min(at + stride, start)] for row in rows], at + 1)

    room = model.context - max(len(row.prompt) for row in rows)
    live = {number for number, row in enumerate(rows) if row.follows is None}
    fed = [row.prompt[-1] for row in rows]
    for index in range(start, min(options.max_tokens, room)):
        if index > start:
            output = advance([[token] for token in fed], index)
        penalised = sampler.penalise(output.logits, [bool(push) for push in pushes])
        scores = sampler.draw(penalised, index)
        best, finite = choose(scores)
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
        sampler.add_tokens([[token] for token in fed])
        live -= ended.keys()
        yield Step(index, tokens, chosen, output, penalised, scores, ended)
        live.difference_update(dropped)
        if not live:
            return
        running.drop(dropped)


def _twins(histories: Sequence[Hashable], pushes: Sequence[Push]) -> list[int]:
    """For each row, find its twin: the first row that has the same history and gets the same push.

    Twins are one computation, but a kernel may round them differently by their place in the batch. They all take the
    first one's token, so that at strength 0 the steered lane is exactly the plain one.
    """
    first: dict[Hashable, int] = {}
    keys = zip(histories, (id(push) if push else None for push in pushes), strict=True)
    return [first.setdefault(key, number) for number, key in enumerate(keys)]


def _prefill(
    model: Model, rows: Sequence[Row], pushes: Sequence[Push], twins: Sequence[int], chunk: int, prefix: Prefix | None
) -> Job[tuple[Batch, Output]]:
    """Run each prompt once for a row and all its twins, about `chunk` tokens in each pass."""
    distinct = sorted(set(twins))
    prompts = [rows[number].prompt for number in distinct]
    batch, known = prefix or (None, 0)
    if len(prompts) > 1 and not any(pushes) and model.setup.fused:
        # A template can start every prompt with a long system prompt, which then needs to run only once.
        shared = len(os.path.commonprefix([prompt[:-1] for prompt in prompts]))
        batch = (batch and batch.prefix(0, known)) or model.backend.batch([0])
        for at in range(known, shared, chunk):
            yield 0.0
            batch.forward([prompts[0][at : min(at + chunk, shared)]], logits=False)
        known = shared
    longest = max(map(len, prompts))
    padding = [longest - len(prompt) for prompt in prompts]
    padded = [
        prompt[:known] + prompt[:1] * filler + prompt[known:] for prompt, filler in zip(prompts, padding, strict=True)
    ]
    batch = (batch and batch.prefix(0, known, padding)) or model.backend.batch(padding)
    by_layer = for_batch([[pushes[number] for number in distinct]], model.hidden_size)
    stride = max(1, chunk // len(distinct))
    for at in range(known, longest, stride):
        yield (at - known) / (longest - known)
        tokens = [prompt[at : at + stride] for prompt in padded]
        logits = batch.forward(tokens, by_layer, logits=at + stride >= longest).logits
    source = [distinct.index(twin) for twin in twins]
    return batch.fork(source), Output(logits[source], {})
