"""Make the trials that calibration asks for, with their runners and their judge."""

from collections.abc import Sequence

import numpy as np
from msgspec import structs

from steertui.common.jobs import Job
from steertui.concepts.concept import Concept
from steertui.directions.storage.stored_direction import StoredDirection
from steertui.engine.options import DEFAULTS
from steertui.model.activations import Example, capture
from steertui.model.backends.interface import Floats
from steertui.model.model import Model
from steertui.scoring.judge import Judge, Judgement, judge_of
from steertui.steering.state import SteeringState, setting_at
from steertui.trials.cache import Cache
from steertui.trials.runner import Runner
from steertui.trials.trial import Trial

_SHORT = 48


def full_length(model: Model) -> int:
    """Choose the tokens of the replies that find the ranges and the verdict. On a CPU a large model gets fewer."""
    affordable = int(3.2e11 / model.parameters) if model.setup.device == "cpu" else 256
    return min(256, max(100, affordable), model.context // 2)


class CalibrationTrials:
    """Calibration depends on nothing but its replies, so with those in the cache it resumes."""

    judge: Judge

    def __init__(self, model: Model, concept: Concept, stored: StoredDirection, cache: Cache) -> None:
        self._model, self.concept, self.stored = model, concept, stored
        self.prompts = concept.calibration_prompts()
        self.short, self.full = (
            Runner(model, DEFAULTS.changed(max_tokens=tokens), cache, watch=True)
            for tokens in (_SHORT, full_length(model))
        )
        """Short replies choose a layer, and those of full length decide the rest."""
        self.sign = 1
        """The pole that replies are judged by."""
        self.baselines: dict[int, float] = {}

    def state(self, layer: int, strength: float, mode: str = "") -> SteeringState:
        """Set the fader to a strength at a layer, by default in the concept's mode."""
        direction = structs.replace(self.stored.direction(layer), baseline=self.baselines.get(layer))
        return SteeringState.of(direction, setting_at(strength, mode or self.concept.mode))

    def at(self, state: SteeringState) -> list[Trial]:
        return [Trial(prompt, state) for prompt in self.prompts]

    def judgements(self, runner: Runner, trials: Sequence[Trial]) -> Job[list[Judgement]]:
        return [judged.judgement for judged in (yield from runner.judged(trials, self.judge))]

    def aim_at(self, sign: int) -> Job[None]:
        trait = self.concept.trait_of(sign, self.stored.by_layer.positive, self.stored.by_layer.negative)
        self.sign, self.judge = sign, (yield from judge_of(trait))

    def measure_baselines(self) -> Job[None]:
        """Find where the plain replies lie along each layer's vector."""
        model, by_layer = self._model, self.stored.by_layer
        plain = yield from self.short.samples(self.at(SteeringState()))
        examples = [Example(model.chat.prompt(reply.case.prompt), reply.tokens) for reply in plain if reply.tokens]
        means: dict[int, Floats] = {}
        for finished in capture(model, examples, model.chunk) if examples else ():
            means |= finished
            yield 1.0
        if means:
            along = (np.mean([means[index] for index in sorted(means)], axis=0) * by_layer.vectors).sum(-1)
            levels = (along - by_layer.midpoint) / by_layer.class_gap
            self.baselines = {layer: round(float(level), 3) for layer, level in enumerate(levels)}
