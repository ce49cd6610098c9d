"""Generate the replies that calibration asks for, and judge them."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace

import numpy as np

from steertui.common.jobs import Job, subjob
from steertui.concepts.concept import Concept
from steertui.directions.storage.stored_direction import LayerVectors
from steertui.directions.trial import Trial
from steertui.engine import completions
from steertui.engine.completions import Completion, CompletionRequest
from steertui.engine.options import DEFAULTS
from steertui.model.activations import Example, capture
from steertui.model.backends.interface import Floats
from steertui.model.model import Model
from steertui.scoring.judge import Judge, Judgement, judge_of

SHORT = 48
"""The tokens of the replies that choose a layer."""

Replies = dict[tuple[Trial, int], Completion]
"""Every reply so far, by its trial and token limit. Calibration depends on nothing else, so with these it resumes."""


def full_length(model: Model) -> int:
    """Give the tokens of the replies that find the ranges and the verdict. On a CPU a large model gets fewer."""
    affordable = int(3.2e11 / model.parameters) if model.setup.device == "cpu" else 256
    return min(256, max(100, affordable), model.context // 2)


class TrialReplies:
    def __init__(
        self, model: Model, concept: Concept, by_layer: LayerVectors, replies: Replies, save: Callable[[], None]
    ) -> None:
        self._model, self._concept, self._by_layer = model, concept, by_layer
        self._replies, self._save = replies, save
        self.prompts = concept.calibration_prompts()
        self.tokens = full_length(model)
        self.sign = 1
        """The pole that replies are judged by."""
        self._judge: Judge | None = None
        self._baselines: Floats | None = None

    @property
    def checks_answers(self) -> bool:
        return bool(self._judge and self._judge.encoder)

    def baseline(self, layer: int) -> float | None:
        return None if self._baselines is None else round(float(self._baselines[layer]), 3)

    def measure_baselines(self) -> Job[None]:
        """Find where the plain replies lie along each layer's vector."""
        plain = yield from self.generate(map(Trial, self.prompts), SHORT)
        examples = [
            Example(self._model.chat.prompt(prompt), reply.tokens)
            for prompt, reply in zip(self.prompts, plain, strict=True)
            if reply.tokens
        ]
        means: dict[int, Floats] = {}
        for finished in capture(self._model, examples, self._model.chunk) if examples else ():
            means |= finished
            yield 1.0
        if means:
            along = (np.mean([means[index] for index in sorted(means)], axis=0) * self._by_layer.vectors).sum(-1)
            self._baselines = (along - self._by_layer.midpoint) / self._by_layer.class_gap

    def look_for(self, sign: int) -> Job[None]:
        trait = self._concept.trait_of(sign, self._by_layer.positive, self._by_layer.negative)
        self.sign, self._judge = sign, (yield from judge_of(trait))

    def generate(self, wanted: Iterable[Trial], tokens: int) -> Job[list[Completion]]:
        """Give these trials' replies. The steered reply that an eased control matches must be there already."""
        trials, options = list(wanted), DEFAULTS.changed(max_tokens=tokens)
        waiting = [trial for trial in dict.fromkeys(trials) if (trial, tokens) not in self._replies]
        done = 0
        for batch in completions.batches(self._model, [self._request(trial, tokens) for trial in waiting], options):
            job = completions.complete(self._model, batch, options)
            generated = yield from subjob(job, done / len(waiting), (done + len(batch)) / len(waiting))
            self._replies.update(zip(((trial, tokens) for trial in waiting[done:]), generated, strict=False))
            self._save()
            done += len(batch)
        return [self._replies[trial, tokens] for trial in trials]

    def judged(self, trials: Sequence[Trial], tokens: int) -> Job[list[Judgement]]:
        assert self._judge, "`look_for` comes first"
        judgements = []
        for trial, reply in zip(trials, (yield from self.generate(trials, tokens)), strict=True):
            judgements.append(self._judge(trial.prompt, self._model.chat.answer_in(reply.text), reply.fluent))
            yield 1.0
        return judgements

    def _request(self, trial: Trial, tokens: int) -> CompletionRequest:
        shares = self._replies[trial.matched, tokens].shares if trial.matched else ()
        prompt, name = self._model.chat.prompt(trial.prompt), self._concept.name
        request = trial.request(prompt, name, self._by_layer, self.baseline(trial.layer), shares)
        steered = bool(trial.strength) and trial.seed is None
        return replace(request, shadow=steered, give_up=steered)
