"""Generate and score the replies that a tuning or a confirmation asks for. Each is generated once, and saved."""

import hashlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

import msgspec

from steertui.common.errors import UserError
from steertui.common.jobs import Job, ProgressCallback, subjob
from steertui.directions.storage.stored_direction import LayerVectors
from steertui.directions.trial import Trial
from steertui.engine import completions
from steertui.engine.completions import CompletionRequest
from steertui.engine.options import Options
from steertui.evaluate import goal_scorers, runs
from steertui.evaluate.goal import Goal, one_token_error
from steertui.evaluate.runs import Run, Sample
from steertui.inputs.tables import Row
from steertui.model.chat.thinking import parts
from steertui.model.model import Model
from steertui.model.sampling_settings import CUTS
from steertui.scoring import meaning, scorers
from steertui.scoring.encoder import load_encoder
from steertui.scoring.judge import judge_of

ROWS = 64
"""The number of rows in a batch that no chat has to wait behind."""


@dataclass(frozen=True)
class ScoredSample:
    sample: Sample
    trait: float
    thinking_trait: float
    answers: bool = True

    @property
    def score(self) -> float:
        return self.trait if self.sample.fluent and self.answers else 0.0

    @property
    def thinking_score(self) -> float:
        return self.thinking_trait if self.sample.fluent else 0.0


def digest(*values: object) -> str:
    return hashlib.sha256(msgspec.json.encode(values, order="deterministic")).hexdigest()[:16]


def _options_key(options: Options) -> msgspec.Raw:
    """Encode the options for a run's key. Cuts and a loop guard that are off are left out: stored keys lack them."""
    sampling = options.sampling()
    fields = msgspec.structs.asdict(options.with_sampling(sampling))
    # A run chooses its own lanes, and a goal has none of the rest.
    for name in ("lanes", "raw", "prefill", "positions", "frequency_penalty", "presence_penalty"):
        del fields[name]
    for name in CUTS:
        if name not in sampling.cuts():
            del fields[name]
    if options.loop_guard == 1:
        del fields["loop_guard"]
    return msgspec.Raw(msgspec.json.encode(fields))


@contextmanager
def open_runner(
    model: Model,
    goal: Goal,
    by_layer: LayerVectors,
    rows: int = ROWS,
    report: ProgressCallback = lambda doing, share: None,
    baseline: float | None = None,
) -> Iterator["TrialRunner"]:
    """`baseline` is that of the layer at which eased trials will push, if there will be any."""
    path = runs.path_for(model.setup, goal.concept.name)
    with runs.opened(path) as run:
        yield TrialRunner(model, goal, by_layer, run, path, rows, report, baseline)


def check_goal(model: Model, goal: Goal) -> None:
    """Refuse a goal that is impossible on this model, for a reason that the goal file alone doesn't show."""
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
        self,
        model: Model,
        goal: Goal,
        by_layer: LayerVectors,
        run: Run,
        path: Path,
        rows: int,
        report: ProgressCallback,
        baseline: float | None,
    ) -> None:
        self.model, self.goal, self.run, self.path = model, goal, run, path
        self._by_layer, self._rows, self._baseline = by_layer, rows, baseline
        direction = (by_layer.vectors.tobytes(), by_layer.class_gap.tobytes(), *by_layer.span, *by_layer.trained)
        self.conditions = digest(_options_key(goal.options), *direction)
        self._saved = run.samples.setdefault(self.conditions, [])
        self._by_trial = {sample.trial: sample for sample in self._saved}
        by_prompt = {row["prompt"]: row for row in (*goal.tuning, *goal.confirmation, *goal.tricks)}
        self._row_of = {goal.asking(prompt): row for prompt, row in by_prompt.items()} | by_prompt
        self._judge: Callable[[Row, str], float] | None = None
        spec = goal.concept.scorer
        if goal.scorer:
            self.scorer = goal.scorer.digest(goal.folder)
            self._judge = goal_scorers.make(goal.scorer, goal.folder, model, report)
        elif spec:
            scorer = scorers.from_spec(spec)
            self.scorer = digest(goal.concept.digest(), goal.sign)
            self._judge = lambda row, reply: scorer([reply])[0] if goal.sign > 0 else 1 - scorer([reply])[0]
        elif by_layer.can_fit_scorer:
            self.scorer = digest(goal.concept.digest(), goal.sign, "by meaning")
        else:
            raise UserError(
                f"The two sides of {goal.concept.name} have the same texts, so they can't score a reply. "
                "Give the goal a `scorer`."
            )

    def save(self) -> None:
        runs.write(self.path, self.run)

    def outcomes(self, trials: Sequence[Trial]) -> Job[dict[Trial, ScoredSample]]:
        known = self._by_trial
        waiting = [trial for trial in dict.fromkeys(trials) if trial not in known]
        waiting.sort(key=lambda trial: trial.prompt)  # Rows with one prompt share its prefill, so they go side by side.
        yield from subjob(self._score([known[trial] for trial in trials if trial in known]), 0, 0)
        # The control of an eased reply follows that reply's shares, so it has to wait for them.
        first = [trial for trial in waiting if not trial.matched]
        split = 0.8 * len(first) / max(1, len(waiting))
        yield from subjob(self._generate(first), 0, split)
        yield from subjob(self._generate([trial for trial in waiting if trial.matched]), split, 0.8)
        outcomes = {trial: ScoredSample(known[trial], *known[trial].traits[self._score_key(trial)]) for trial in trials}
        # The fluency check takes as long as generating, and can't change a score of 0.
        with_trait = [outcome.sample for outcome in outcomes.values() if outcome.trait or outcome.thinking_trait]
        yield from subjob(self._check_fluency([sample for sample in with_trait if sample.needs_fluency_check]), 0.8, 1)
        for trial, outcome in outcomes.items():
            if outcome.score and self._must_answer(trial) and (encoder := (yield from subjob(load_encoder(), 1, 1))):
                prompt = self._row_of[trial.prompt]["prompt"]
                outcomes[trial] = replace(outcome, answers=meaning.answers(encoder, prompt, outcome.sample.answer))
                yield 1.0
        return outcomes

    def _must_answer(self, trial: Trial) -> bool:
        """A scorer that knows the right answer has judged that already."""
        goal = self.goal
        return goal.must_answer and not (goal.scorer and goal.scorer.expected(self._row_of[trial.prompt]))

    def _request(self, trial: Trial) -> CompletionRequest:
        shares = self._by_trial[trial.matched].shares if trial.matched else ()
        return trial.request(self._prompt(trial), self.goal.concept.name, self._by_layer, self._baseline, shares)

    def _fit_judge(self) -> Job[Callable[[Row, str], float]]:
        trait = self.goal.concept.trait_of(self.goal.sign, self._by_layer.positive, self._by_layer.negative)
        judge = yield from judge_of(trait)
        return lambda row, reply: judge.score(reply)

    def _generate(self, trials: Sequence[Trial]) -> Job[None]:
        chat, options = self.model.chat, self.goal.options
        requests = [self._request(trial) for trial in trials]
        done = 0
        for batch in completions.batches(self.model, requests, options, self._rows):
            job = completions.complete(self.model, batch, options, self._rows)
            replies = yield from subjob(job, done / len(trials), (done + len(batch)) / len(trials))
            for trial, request, reply in zip(trials[done:], batch, replies, strict=False):
                capped = len(reply.tokens) == options.max_tokens
                markers, starts_thinking = chat.markers(options.thinking), chat.opens_thinking(request.prompt)
                thinking, answer = parts(reply.text, markers, starts_thinking, unfinished=capped and options.thinking)
                sample = Sample(trial, reply.text[thinking].strip(), reply.text[answer], reply.tokens, capped)
                sample.shares = reply.shares
                # Only a pushed reply can be strange to the model.
                if request.shadow or not (reply.fluent and request.push):
                    sample.fluent, sample.stretches_checked = reply.fluent, True
                self._by_trial[trial] = sample
                self._saved.append(sample)
            self.save()
            done += len(batch)
            yield from subjob(self._score(self._saved[-len(batch) :]), done / len(trials), done / len(trials))

    def _score(self, samples: Sequence[Sample]) -> Job[None]:
        if not (waiting := [sample for sample in samples if self._score_key(sample.trial) not in sample.traits]):
            return
        judge = self._judge = self._judge or (yield from self._fit_judge())
        try:
            for sample in waiting:
                row, texts = self._row_of[sample.trial.prompt], (sample.answer, sample.thinking)
                answer, thinking = (judge(row, text) if text.strip() else 0.0 for text in texts)
                sample.traits[self._score_key(sample.trial)] = answer, thinking
                yield 0.0
        except UserError as error:
            raise UserError(f"{error} The finished trials are kept: run the command again to go on.") from None
        finally:
            self.save()

    def _check_fluency(self, samples: Sequence[Sample]) -> Job[None]:
        """Decide whether each reply is fluent, from how surprising its tokens are to the unsteered model."""
        options, done = self.goal.options, 0
        requests = [CompletionRequest(self._prompt(sample.trial), given=sample.tokens) for sample in samples]
        for batch in completions.batches(self.model, requests, options, self._rows):
            checked = samples[done : done + len(batch)]
            job = completions.check_fluency(self.model, batch, options, self._rows)
            verdicts = yield from subjob(job, done / len(samples), (done + len(batch)) / len(samples))
            for sample, fluent in zip(checked, verdicts, strict=True):
                sample.fluent, sample.stretches_checked = fluent, True
            self.save()
            done += len(batch)

    def _prompt(self, trial: Trial) -> tuple[int, ...]:
        return self.model.chat.prompt(trial.prompt, self.goal.options.system, thinking=self.goal.options.thinking)

    def _score_key(self, trial: Trial) -> str:
        return digest(self.scorer, self.goal.scorer and self.goal.scorer.expected(self._row_of[trial.prompt]))
