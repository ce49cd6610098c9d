"""Read the prompts of a batch's rows, and push the positions that the options choose."""

import os
from collections.abc import Collection, Hashable, Sequence

from steertui.common.jobs import Job
from steertui.engine.decoding.prefix_cache import Prefix
from steertui.engine.options import Options
from steertui.model.backends.interface import Batch, Floats
from steertui.model.model import Model
from steertui.steering.pushes import Push, for_batch

Prompt = tuple[int, ...]


def twins_of(histories: Sequence[Hashable], pushes: Sequence[Push]) -> list[int]:
    """For each row, find its twin: the first row that has the same history and gets the same push.

    Twins are one computation, but a kernel may round them differently by their place in the batch. They all take the
    first one's token, so that at strength 0 the steered lane is exactly the plain one.
    """
    first: dict[Hashable, int] = {}
    keys = zip(histories, (id(push) if push else None for push in pushes), strict=True)
    return [first.setdefault(key, number) for number, key in enumerate(keys)]


def prefill(
    model: Model, prompts: Sequence[Prompt], pushes: Sequence[Push], options: Options, chunk: int, prefix: Prefix | None
) -> Job[tuple[Batch, Floats]]:
    """Return a batch with a row for each prompt, and the logits after it. Each pass takes in about `chunk` tokens."""
    if options.scope == "last" and any(pushes) and min(map(len, prompts)) > 1:
        # The lanes of one prompt are the same up to its last token, so all before that is read once.
        heads = [prompt[:-1] for prompt in prompts]
        batch, _ = yield from _read(model, heads, [{}] * len(prompts), None, chunk, prefix)
        return batch, batch.forward([prompt[-1:] for prompt in prompts], for_batch([pushes], model.hidden_size)).logits
    positions = None
    if options.scope != "all" and any(pushes):
        positions = [
            options.pushed_positions(len(prompt)) if push else () for prompt, push in zip(prompts, pushes, strict=True)
        ]
    return (yield from _read(model, prompts, pushes, positions, chunk, prefix))


def _read(
    model: Model,
    all_prompts: Sequence[Prompt],
    pushes: Sequence[Push],
    positions: Sequence[Collection[int]] | None,
    chunk: int,
    prefix: Prefix | None,
) -> Job[tuple[Batch, Floats]]:
    """Run each prompt once for a row and all its twins. Without `positions`, a row's push acts at all its tokens."""
    twins = twins_of(all_prompts, pushes)
    distinct = sorted(set(twins))
    prompts = [all_prompts[number] for number in distinct]
    batch, known = prefix or (None, 0)
    if len(prompts) > 1 and not any(pushes) and model.backend.shares_cache:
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

    def pushes_at(column: int) -> list[Push]:
        rows = zip(distinct, padding, strict=True)
        return [pushes[row] if positions is None or column - filler in positions[row] else {} for row, filler in rows]

    stride = max(1, chunk // len(distinct))
    for at in range(known, longest, stride):
        yield (at - known) / (longest - known)
        columns = [at] if positions is None else range(at, min(at + stride, longest))
        by_layer = for_batch([*map(pushes_at, columns)], model.hidden_size)
        tokens = [prompt[at : at + stride] for prompt in padded]
        logits = batch.forward(tokens, by_layer, logits=at + stride >= longest).logits
    source = [distinct.index(twin) for twin in twins]
    return batch.fork(source), logits[source]
