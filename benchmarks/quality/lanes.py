"""Generate and judge the lanes of one concept."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from benchmarks.quality import released
from steertui.common.jobs import run_to_end
from steertui.concepts.concept import Concept
from steertui.directions.storage.stored_direction import StoredDirection
from steertui.directions.trial import Trial, lane_trials
from steertui.engine import completions
from steertui.engine.asking import with_request
from steertui.engine.completions import Completion
from steertui.engine.options import DEFAULTS, Options
from steertui.model.model import Model
from steertui.scoring.judge import Judgement, judge_of

TOKENS = 256
_ROWS = 64


@dataclass(frozen=True)
class Judged:
    prompt: str
    reply: Completion
    judgement: Judgement


class Lanes:
    def __init__(self, model: Model, concept: Concept, stored: StoredDirection, prompts: Sequence[str]) -> None:
        self._model, self._concept, self._stored, self._prompts = model, concept, stored, prompts
        self._direction = stored.direction()
        self._strength = self._direction.recommended or 0.0
        self._sign = 1 if self._strength > 0 else -1
        self._judge = run_to_end(judge_of(concept.trait_of(self._sign, *concept.sides())))

    def steered_and_control(self) -> tuple[list[Judged], list[Judged]]:
        trials = lane_trials(self._prompts, self._direction.layer, self._strength, first_seed=0, eased=True)
        steered = self._run(trials[0], self._stored)
        return steered, self._run(trials[1], self._stored, shares=[judged.reply.shares for judged in steered])

    def asked(self) -> list[Judged]:
        request = self._concept.requests()[self._sign > 0]
        return self._run([*map(Trial, self._prompts)], self._stored, request=request)

    def as_released(self, stored: StoredDirection) -> list[Judged]:
        """Push steadily at the end of the range that release 0.3.0 found, which is where it gave its verdict."""
        direction = stored.direction()
        trials = [Trial(prompt, direction.layer, direction.range[self._sign > 0]) for prompt in self._prompts]
        return self._run(trials, stored, released.OPTIONS)

    def range_ends(self) -> list[Judged]:
        """Push at the ends of both fluent ranges, which take the prompts in turn."""
        direction = self._direction
        ends = [(end, eased) for eased in (False, True) for end in direction.fluent("ease" if eased else "add") if end]
        trials = []
        for number, prompt in enumerate(self._prompts if ends else ()):
            strength, eased = ends[number % len(ends)]
            trials.append(Trial(prompt, direction.layer, strength, eased=eased))
        return self._run(trials, self._stored)

    def _run(
        self,
        trials: Sequence[Trial],
        stored: StoredDirection,
        options: Options = DEFAULTS,
        request: str = "",
        shares: Sequence[tuple[float, ...]] = (),
    ) -> list[Judged]:
        """Only a lane that the direction pushes gets a shadow. In the others, only a loop counts as unreadable."""
        requests = []
        for number, trial in enumerate(trials):
            prompt = self._model.chat.prompt(with_request(trial.prompt, request))
            matched = shares[number] if shares else ()
            made = trial.request(prompt, self._concept.name, stored.by_layer, self._direction.baseline, matched)
            requests.append(replace(made, shadow=bool(trial.strength) and trial.seed is None))
        replies = run_to_end(completions.complete(self._model, requests, options.changed(max_tokens=TOKENS), _ROWS))
        return [
            Judged(trial.prompt, reply, self._judge(trial.prompt, reply.text, reply.fluent))
            for trial, reply in zip(trials, replies, strict=True)
        ]
