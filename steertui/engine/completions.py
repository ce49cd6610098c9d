"""Generate many short replies, each under a fixed push, as rows of the token loop."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from msgspec import Struct, structs

from steertui.common.jobs import Job, subjob
from steertui.engine.options import Options
from steertui.engine.sampling import log_softmax
from steertui.engine.token_loop import Row, Step, generate
from steertui.model.model import Model
from steertui.scoring.fluency import breakdown, breakdown_anywhere
from steertui.steering.pushes import Push


@dataclass(frozen=True)
class CompletionRequest:
    prompt: tuple[int, ...]
    push: Push = field(default_factory=dict)
    shadow: bool = False
    """Whether to spend a second row on how surprising the reply is to the unsteered model."""
    given: tuple[int, ...] = ()
    """A reply to feed in, in place of generating one. Its surprise is then measured by this row itself."""


class Completion(Struct, frozen=True):
    text: str
    tokens: tuple[int, ...]
    """The reply's tokens, without the end token."""
    surprise: tuple[float, ...]
    """Each token's negative log-probability to the shadow. Empty if there was no shadow."""

    @property
    def fluent(self) -> bool:
        return bool(self.text.strip()) and not breakdown(self.text, self.tokens, self.surprise)


def complete(
    model: Model, requests: Sequence[CompletionRequest], options: Options, rows: int | None = None
) -> Job[list[Completion]]:
    results: list[Completion] = []
    for batch in batches(model, requests, options, rows):
        done = len(results) / len(requests)
        results += yield from subjob(_batch(model, batch, options), done, done + len(batch) / len(requests))
    return results


def check_fluency(
    model: Model, requests: Sequence[CompletionRequest], texts: Sequence[str], options: Options, rows: int
) -> Job[list[bool]]:
    """Have the unsteered model read each request's `given` reply, and say whether it is fluent to its end."""
    longest = structs.replace(options, max_tokens=max(len(request.given) for request in requests))
    unsteered = yield from complete(model, requests, longest, rows)
    fluent = []
    for request, text, completion in zip(requests, texts, unsteered, strict=True):
        pieces = [model.chat.piece(token) for token in request.given]
        fluent.append(not breakdown_anywhere(text, request.given, pieces, completion.surprise[: len(request.given)]))
    return fluent


def batches(
    model: Model, requests: Sequence[CompletionRequest], options: Options, rows: int | None = None
) -> Iterator[list[CompletionRequest]]:
    """Give batches with a bounded cache and at most `rows` rows: by default, few enough to give way to a chat soon."""
    batch: list[CompletionRequest] = []
    for request in requests:
        count = sum(2 if member.shadow else 1 for member in (*batch, request))
        length = max(len(member.prompt) for member in (*batch, request)) + options.max_tokens
        if batch and (count > (rows or model.batch_rows) or count * length > model.batch_tokens):
            yield batch
            batch = []
        batch.append(request)
    if batch:
        yield batch


def _batch(model: Model, requests: Sequence[CompletionRequest], options: Options) -> Job[list[Completion]]:
    rows = [Row(request.prompt, given=request.given) for request in requests]
    pushes = [request.push for request in requests]
    shadows = {number: number for number, request in enumerate(requests) if request.given}
    for number, request in enumerate(requests):
        if request.shadow:
            shadows[number] = len(rows)
            rows.append(Row(request.prompt, follows=number))
            pushes.append({})
    tokens: list[list[int]] = [[] for _ in requests]
    surprise: list[list[float]] = [[] for _ in requests]
    for step in generate(model, rows, options, lambda index: pushes, model.chunk):
        if not isinstance(step, Step):
            yield 0.0
            continue
        generated = {number: token for number, token in step.tokens.items() if token not in model.end_tokens}
        for number, token in generated.items():
            tokens[number].append(token)
        if watched := [number for number in generated if number in shadows]:
            by_row = log_softmax(step.output.logits[[shadows[number] for number in watched]])
            for number, log_probabilities in zip(watched, by_row, strict=True):
                nats = -float(log_probabilities[generated[number]])
                surprise[number].append(nats if math.isfinite(nats) else 99.0)
        yield (step.index + 1) / options.max_tokens
    return [
        Completion(model.chat.reply_text(ids), tuple(ids), tuple(nats))
        for ids, nats in zip(tokens, surprise, strict=True)
    ]
