"""Write many short replies, each under a fixed push, as rows of the token loop."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from msgspec import Struct

from steertui.engine.loop import Row, Step, write
from steertui.engine.options import Options
from steertui.engine.pushes import Push
from steertui.evaluate.fluency import breakdown
from steertui.model.load import Model
from steertui.work import Work, part


@dataclass(frozen=True)
class Trial:
    prompt: tuple[int, ...]
    push: Push = field(default_factory=dict)
    shadow: bool = False
    """Spend a second row on how surprising the reply is to the unsteered model."""
    given: tuple[int, ...] = ()
    """A reply to read in place of writing one. Its surprise is to this row itself."""


class Written(Struct, frozen=True):
    text: str
    tokens: tuple[int, ...]
    """Without the end token."""
    surprise: tuple[float, ...]
    """Each token's negative log-probability to the shadow. Empty if there was no shadow."""

    @property
    def fluent(self) -> bool:
        return bool(self.text.strip()) and not breakdown(self.text, self.tokens, self.surprise)


def run(model: Model, trials: Sequence[Trial], options: Options, rows: int | None = None) -> Work[list[Written]]:
    results: list[Written] = []
    for some in batches(model, trials, options, rows):
        done = len(results) / len(trials)
        results += yield from part(_batch(model, some, options), done, done + len(some) / len(trials))
    return results


def batches(model: Model, trials: Sequence[Trial], options: Options, rows: int | None = None) -> Iterator[list[Trial]]:
    """Each has `rows` rows at most (by default, few enough to give way to a chat quickly), and a bounded cache."""
    some: list[Trial] = []
    for trial in trials:
        count = sum(1 + it.shadow for it in (*some, trial))
        length = max(len(it.prompt) for it in (*some, trial)) + options.max_tokens
        if some and (count > (rows or model.batch_rows) or count * length > model.batch_tokens):
            yield some
            some = []
        some.append(trial)
    if some:
        yield some


def _batch(model: Model, trials: Sequence[Trial], options: Options) -> Work[list[Written]]:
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
    for step in write(model, rows, options, lambda index: pushes, model.chunk):
        if not isinstance(step, Step):
            yield 0.0
            continue
        written = {number: token for number, token in step.tokens.items() if token not in model.end_tokens}
        for number, token in written.items():
            tokens[number].append(token)
        if watched := [number for number in written if number in shadows]:
            logits = step.logits[[shadows[number] for number in watched]]
            nats = logits.logsumexp(1) - logits[range(len(watched)), [written[number] for number in watched]]
            for number, it in zip(watched, nats.nan_to_num(99, 99).tolist(), strict=True):
                surprise[number].append(it)
        yield (step.index + 1) / options.max_tokens
    return [
        Written(model.chat.reply_text(ids), tuple(ids), tuple(nats)) for ids, nats in zip(tokens, surprise, strict=True)
    ]
