"""Write many short replies, each under a fixed push, as rows of the token loop."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from msgspec import Struct

from steertui.common.jobs import Job, subjob
from steertui.engine.options import Options
from steertui.engine.sampling import log_softmax
from steertui.engine.token_loop import Row, Step, generate
from steertui.model.model import Model
from steertui.scoring.fluency import breakdown
from steertui.steering.pushes import Push


@dataclass(frozen=True)
class CompletionRequest:
    prompt: tuple[int, ...]
    push: Push = field(default_factory=dict)
    shadow: bool = False
    """Spend a second row on how surprising the reply is to the unsteered model."""
    given: tuple[int, ...] = ()
    """A reply to read in place of writing one. Its surprise is to this row itself."""


class Completion(Struct, frozen=True):
    text: str
    tokens: tuple[int, ...]
    """Without the end token."""
    surprise: tuple[float, ...]
    """Each token's negative log-probability to the shadow. Empty if there was no shadow."""

    @property
    def fluent(self) -> bool:
        return bool(self.text.strip()) and not breakdown(self.text, self.tokens, self.surprise)


def complete(
    model: Model, trials: Sequence[CompletionRequest], options: Options, rows: int | None = None
) -> Job[list[Completion]]:
    results: list[Completion] = []
    for some in batches(model, trials, options, rows):
        done = len(results) / len(trials)
        results += yield from subjob(_batch(model, some, options), done, done + len(some) / len(trials))
    return results


def batches(
    model: Model, trials: Sequence[CompletionRequest], options: Options, rows: int | None = None
) -> Iterator[list[CompletionRequest]]:
    """Each has `rows` rows at most (by default, few enough to give way to a chat quickly), and a bounded cache."""
    some: list[CompletionRequest] = []
    for trial in trials:
        count = sum(1 + it.shadow for it in (*some, trial))
        length = max(len(it.prompt) for it in (*some, trial)) + options.max_tokens
        if some and (count > (rows or model.batch_rows) or count * length > model.batch_tokens):
            yield some
            some = []
        some.append(trial)
    if some:
        yield some


def _batch(model: Model, trials: Sequence[CompletionRequest], options: Options) -> Job[list[Completion]]:
    rows = [Row(trial.prompt, given=trial.given) for trial in trials]
    pushes = [trial.push for trial in trials]
    shadows = {number: number for number, trial in enumerate(trials) if trial.given}
    for number, trial in enumerate(trials):
        if trial.shadow:
            shadows[number] = len(rows)
            rows.append(Row(trial.prompt, follows=number))
            pushes.append({})
    tokens: list[list[int]] = [[] for _ in trials]
    surprise: list[list[float]] = [[] for _ in trials]
    for step in generate(model, rows, options, lambda index: pushes, model.chunk):
        if not isinstance(step, Step):
            yield 0.0
            continue
        written = {number: token for number, token in step.tokens.items() if token not in model.end_tokens}
        for number, token in written.items():
            tokens[number].append(token)
        if watched := [number for number in written if number in shadows]:
            by_row = log_softmax(step.output.logits[[shadows[number] for number in watched]])
            for number, log_probabilities in zip(watched, by_row, strict=True):
                nats = -float(log_probabilities[written[number]])
                surprise[number].append(nats if math.isfinite(nats) else 99.0)
        yield (step.index + 1) / options.max_tokens
    return [
        Completion(model.chat.reply_text(ids), tuple(ids), tuple(nats))
        for ids, nats in zip(tokens, surprise, strict=True)
    ]
