"""Write and score the replies that a search or a test asks for. Each is written once, and kept."""

import hashlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import msgspec

from steertui.common.errors import UserError
from steertui.common.jobs import Job, Report, subjob
from steertui.directions.stored_direction import LayerVectors
from steertui.directions.trial import Trial
from steertui.engine import completions
from steertui.engine.completions import CompletionRequest
from steertui.engine.options import Options
from steertui.engine.transcript import parts
from steertui.evaluate import judges, runs
from steertui.evaluate.goal import Goal, one_token_error
from steertui.evaluate.runs import Run, Sample
from steertui.model.model import Model
from steertui.scoring import scorers
from steertui.scoring.fluency import breakdown

ROWS = 64
"""For a batch that no chat has to wait behind."""


@dataclass(frozen=True)
class ScoredSample:
    sample: Sample
    trait: float
    thinking_trait: float

    @property
    def score(self) -> float:
        return self.trait * bool(self.sample.fluent)

    @property
    def thinking_score(self) -> float:
        return self.thinking_trait * bool(self.sample.fluent)


def digest(*values: object) -> str:
    return hashlib.sha256(msgspec.json.encode(values, order="deterministic")).hexdigest()[:16]


def _as_key(options: Options) -> msgspec.Raw:
    """Leave out a loop guard that is off, as in the keys of the runs that were stored before there was one."""
    fields = msgspec.structs.asdict(options)
    if options.loop_guard == 1:
        del fields["loop_guard"]
    return msgspec.Raw(msgspec.json.encode(fields))


@contextmanager
def open_runner(
    model: Model, goal: Goal, built: LayerVectors, rows: int = ROWS, report: Report = lambda doing, share: None
) -> Iterator["TrialRunner"]:
    path = runs.path_for(model.setup, goal.concept.name)
    with runs.opened(path) as run:
        yield TrialRunner(model, goal, built, run, path, rows, report)


def check_fit(model: Model, goal: Goal) -> None:
    """Refuse what only the model can show to be impossible."""
    if (last := max(goal.layers, default=0)) >= model.layer_count:
        raise UserError(f"The goal names layer {last}, and this model has layers 0 to {model.layer_count - 1}.")
    options = goal.options
    for row in (*goal.tuning, *goal.confirmation, *goal.tricks):
        length = len(model.chat.prompt(goal.asking(row["prompt"]), options.system, thinking=options.thinking))
        if length + options.max_tokens > model.context:
            raise UserError(
                f"{row['prompt'][:60]!r} takes {length:,} tokens and its reply up to {options.max_tokens:,}, but "
                f"the model reads {model.context:,} at most. Shorten it, or lower `max_tokens`."
            )
        if answer := goal.scorer and goal.scorer.expected(row):
            if options.scope == "generated" and not options.thinking and len(model.chat.encode(answer)) == 1:
                raise one_token_error(f"the answer {answer!r} is one token")
            if len(model.chat.encode(answer)) > options.max_tokens:
                raise UserError(f"This goal can't work: the answer {answer[:60]!r} is longer than `max_tokens`.")


class TrialRunner:
    def __init__(
        self, model: Model, goal: Goal, built: LayerVectors, run: Run, path: Path, rows: int, report: Report
    ) -> None:
        self.model, self.goal, self.run, self.path = model, goal, run, path
        self._built, self._rows = built, rows
        self.conditions = digest(_as_key(goal.options), built.vectors.tobytes(), built.class_gap.tobytes(), *built.span)
        self._kept = run.samples.setdefault(self.conditions, [])
        self._notes = {note.trial: note for note in self._kept}
        every = (*goal.tuning, *goal.confirmation, *goal.tricks)
        self._row_of = {goal.asking(row["prompt"]): row for row in every} | {row["prompt"]: row for row in every}
        if goal.scorer:
            self.scorer = goal.scorer.digest(goal.folder)
            self._judge = judges.make(goal.scorer, goal.folder, model, report)
        else:
            spec = goal.concept.scorer
            if not (spec or built.can_fit_scorer):
                raise UserError(
                    f"The two sides of {goal.concept.name} have the same texts, so they can't score a reply. "
                    "Give the goal a `scorer`."
                )
            own = scorers.named(spec) if spec else scorers.fitted(built.positive, built.negative)
            self.scorer = digest(goal.concept.digest(), goal.sign)
            self._judge = lambda row, reply: own([reply])[0] if goal.sign > 0 else 1 - own([reply])[0]

    def save(self) -> None:
        runs.write(self.path, self.run)

    def outcomes(self, cases: Sequence[Trial]) -> Job[dict[Trial, ScoredSample]]:
        # Rows with one prompt share its prefill, so they go side by side.
        waiting = sorted(dict.fromkeys(it for it in cases if it not in self._notes), key=lambda it: it.prompt)
        yield from subjob(self._score([self._notes[it] for it in cases if it in self._notes]), 0, 0)
        yield from subjob(self._write(waiting), 0, 0.8)
        found = {it: ScoredSample(self._notes[it], *self._notes[it].traits[self._key(it)]) for it in cases}
        # The check takes as long as writing, and can't change a score of 0.
        doubtful = [it.sample for it in found.values() if it.sample.fluent is None and (it.trait or it.thinking_trait)]
        yield from subjob(self._check_fluency(doubtful), 0.8, 1)
        return found

    def _write(self, cases: Sequence[Trial]) -> Job[None]:
        name, chat, options = self.goal.concept.name, self.model.chat, self.goal.options
        wanted = [CompletionRequest(self._prompt(it), it.push(name, self._built)) for it in cases]
        done = 0
        for batch in completions.batches(self.model, wanted, options, self._rows):
            job = completions.complete(self.model, batch, options, self._rows)
            replies = yield from subjob(job, done / len(cases), (done + len(batch)) / len(cases))
            for case, trial, reply in zip(cases[done:], batch, replies, strict=False):
                thinking, answer = (reply.text[it] for it in parts(reply.text, chat.opens_thinking(trial.prompt)))
                note = Sample(case, thinking.strip(), answer, reply.tokens, len(reply.tokens) == options.max_tokens)
                if not (reply.fluent and trial.push):  # Only a pushed reply can be strange to the model.
                    note.fluent = reply.fluent
                self._notes[case] = note
                self._kept.append(note)
            self.save()
            done += len(batch)
            yield from subjob(self._score(self._kept[-len(batch) :]), done / len(cases), done / len(cases))

    def _score(self, notes: Sequence[Sample]) -> Job[None]:
        if not (waiting := [note for note in notes if self._key(note.trial) not in note.traits]):
            return
        try:
            for note in waiting:
                row = self._row_of[note.trial.prompt]
                answer, thinking = (self._judge(row, it) if it.strip() else 0.0 for it in (note.answer, note.thinking))
                note.traits[self._key(note.trial)] = answer, thinking
                yield 0.0
        except UserError as error:
            raise UserError(f"{error} The finished trials are kept: run the command again to go on.") from None
        finally:
            self.save()

    def _check_fluency(self, notes: Sequence[Sample]) -> Job[None]:
        """Have the unsteered model read each reply."""
        options, done = self.goal.options, 0
        wanted = [CompletionRequest(self._prompt(note.trial), given=note.tokens) for note in notes]
        for batch in completions.batches(self.model, wanted, options, self._rows):
            longest = msgspec.structs.replace(options, max_tokens=max(len(trial.given) for trial in batch))
            job = completions.complete(self.model, batch, longest, self._rows)
            read = yield from subjob(job, done / len(notes), (done + len(batch)) / len(notes))
            for note, again in zip(notes[done:], read, strict=False):
                note.fluent = not breakdown(note.answer, note.tokens, again.surprise[: len(note.tokens)])
            self.save()
            done += len(batch)

    def _prompt(self, case: Trial) -> tuple[int, ...]:
        return self.model.chat.prompt(case.prompt, self.goal.options.system, thinking=self.goal.options.thinking)

    def _key(self, case: Trial) -> str:
        return digest(self.scorer, self.goal.scorer and self.goal.scorer.expected(self._row_of[case.prompt]))
