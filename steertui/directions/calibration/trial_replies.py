"""Generate the replies that calibration asks for, and answer its questions about them."""

from collections.abc import Callable, Iterable, Sequence
from functools import cached_property
from statistics import fmean

import numpy as np

from steertui.common.jobs import Job, subjob
from steertui.directions.concept import Concept
from steertui.directions.stored_direction import LayerVectors
from steertui.directions.trial import Trial
from steertui.engine import completions
from steertui.engine.completions import Completion, CompletionRequest
from steertui.engine.options import DEFAULTS
from steertui.model.model import Model
from steertui.scoring import scorers
from steertui.scoring.fluency import strangeness

LADDER = (0.2, 0.3, 0.4, 0.5, 0.6, 0.8, 1.0, 1.2, 1.5, 1.8, 2.2, 2.6, 3.2, 4.0, 5.0, 6.5, 8.0)
"""The strengths that the search tries. A rung is an index into this."""
START = 1.5
_LEAP = 3
# Replies to one push differ by about 0.4 nats. With their mean above this, over one in five would pass the 2.8 of
# word salad, even if the few that were tried happen not to.
_MAX_MEAN_SURPRISE = 2.5
_OPTIONS = DEFAULTS.changed(max_tokens=32)

Replies = dict[Trial, Completion]
"""Every reply so far. The search depends on nothing else, so with these it resumes where it was."""


class Search:
    """The state of one calibration. A cell is a layer and a strength."""

    def __init__(
        self, model: Model, concept: Concept, by_layer: LayerVectors, replies: Replies, save_replies: Callable[[], None]
    ) -> None:
        self._model, self._concept, self._by_layer = model, concept, by_layer
        self._replies, self._save_replies = replies, save_replies
        self.prompts = concept.calibration_prompts()
        # These are the cells asked for so far. After a restart `replies` holds more, which must not be seen early.
        self._tried: dict[tuple[int, float], Sequence[str]] = {}

    @cached_property
    def _scorer(self) -> scorers.Scorer:
        spec, by_layer = self._concept.scorer, self._by_layer
        return scorers.from_spec(spec) if spec else scorers.from_examples(by_layer.positive, by_layer.negative)

    def generate(self, trials: Iterable[Trial]) -> Job[None]:
        waiting = [trial for trial in dict.fromkeys(trials) if trial not in self._replies]
        done = 0
        for batch in completions.batches(self._model, [self._request(trial) for trial in waiting], _OPTIONS):
            job = completions.complete(self._model, batch, _OPTIONS)
            generated = yield from subjob(job, done / len(waiting), (done + len(batch)) / len(waiting))
            self._replies.update(zip(waiting[done:], generated, strict=False))
            self._save_replies()
            done += len(batch)

    def attempt(self, cells: Sequence[tuple[int, float]], prompts: Sequence[str]) -> Job[None]:
        """Generate the replies to the prompts in each cell, and the plain ones."""
        trials = [Trial(prompt, *cell) for cell in cells for prompt in prompts]
        yield from self.generate([*trials, *map(Trial, prompts)])
        self._tried |= dict.fromkeys(cells, prompts)

    def score(self, trial: Trial) -> float:
        return self._scorer([self._replies[trial].text])[0]

    def credit(self, trial: Trial, sign: float) -> float:
        """Give the reply's score, or if the reply is broken, the worst score for a push of this sign."""
        return self.score(trial) if self._replies[trial].fluent else float(sign < 0)

    def effect(self, layer: int, strength: float) -> float:
        """Give how far fluent replies moved the way they were pushed. Of two that moved alike, the one that the
        unsteered model finds less strange counts for more."""
        gains = []
        for prompt in self._tried.get((layer, strength), ()):
            trial = Trial(prompt, layer, strength)
            reply, moved = self._replies[trial], self.score(trial) - self.score(Trial(prompt))
            gains.append(np.sign(strength) * moved * np.exp(-fmean(reply.surprise) / 3) if reply.fluent else 0.0)
        return fmean(gains) if gains else 0.0

    def bracket(self, layer: int, sign: int) -> tuple[int, int]:
        """Give two rungs: the highest found fluent (or -1), below the lowest found broken (or the ladder's length)."""
        fluent_by_rung = {
            LADDER.index(abs(strength)): self._is_fluent(layer, strength)
            for tried_layer, strength in self._tried
            if tried_layer == layer and strength * sign > 0
        }
        broken = min((rung for rung, fluent in fluent_by_rung.items() if not fluent), default=len(LADDER))
        return max((rung for rung in fluent_by_rung if rung < broken), default=-1), broken

    def end(self, layer: int, sign: int) -> float:
        """Give the largest strength of this sign that was found fluent, or 0 if none was."""
        rung = self.bracket(layer, sign)[0]
        return sign * LADDER[rung] if rung >= 0 else 0.0

    def next_cell(self, layer: int, sign: int, start: float = START) -> list[tuple[int, float]]:
        """Give a list of the one cell that narrows the bracket most, or an empty list once the bracket is closed."""
        fluent, broken = self.bracket(layer, sign)
        if broken - fluent == 1:
            return []
        if (fluent, broken) == (-1, len(LADDER)):
            return [(layer, sign * max(start, START))]
        if broken == len(LADDER):
            # The first leap is the longest, since after it the breaking point is seldom far.
            rung = min(fluent + (_LEAP if LADDER[fluent] <= START else _LEAP - 1), broken - 1)
        else:
            rung = max(broken - _LEAP, 0) if fluent < 0 else (fluent + broken) // 2
        return [(layer, sign * LADDER[rung])]

    def _is_fluent(self, layer: int, strength: float) -> bool:
        """Tell whether at most one reply in five is broken, beyond those that are broken unsteered too."""
        prompts = self._tried[layer, strength]
        replies = {prompt: self._replies[Trial(prompt, layer, strength)] for prompt in prompts}
        if fmean(strangeness(reply.surprise) for reply in replies.values()) > _MAX_MEAN_SURPRISE:
            return False
        broken = [prompt for prompt, reply in replies.items() if not reply.fluent]
        broken_by_push = sum(self._replies[Trial(prompt)].fluent for prompt in broken)
        return broken_by_push <= len(prompts) // 5 and broken != list(prompts)

    def _request(self, trial: Trial) -> CompletionRequest:
        prompt, push = self._model.chat.prompt(trial.prompt), trial.push(self._concept.name, self._by_layer)
        return CompletionRequest(prompt, push, shadow=bool(trial.strength) and trial.seed is None)
