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
START = 1.5
_LEAP = 3
# Replies to one push differ by about 0.4 nats. With their mean above this, over one in five would pass the 2.8 of
# word salad, even if the few that were tried happen not to.
_MAX_MEAN_SURPRISE = 2.5
_OPTIONS = DEFAULTS.changed(max_tokens=32)


Replies = dict[Trial, Completion]
"""Every reply so far. The search depends on nothing else, so with these it resumes where it was."""


class Search:
    """Writes the replies that the search asks for, and answers its questions about them."""

    def __init__(
        self, model: Model, concept: Concept, built: LayerVectors, replies: Replies, keep: Callable[[], None]
    ) -> None:
        self._model, self._name, self._built = model, concept.name, built
        self._replies, self._keep = replies, keep
        self.prompts = concept.calibration_prompts()
        self._spec = concept.scorer
        # What the search has asked for so far. After a restart the replies know more, which it must not see early.
        self._tried: dict[tuple[int, float], Sequence[str]] = {}

    @cached_property
    def _scorer(self) -> scorers.Scorer:
        return scorers.named(self._spec) if self._spec else scorers.fitted(self._built.positive, self._built.negative)

    def generate(self, cases: Iterable[Trial]) -> Job[None]:
        waiting = [case for case in dict.fromkeys(cases) if case not in self._replies]
        done = 0
        for batch in completions.batches(self._model, [self._trial(case) for case in waiting], _OPTIONS):
            job = completions.complete(self._model, batch, _OPTIONS)
            generated = yield from subjob(job, done / len(waiting), (done + len(batch)) / len(waiting))
            self._replies.update(zip(waiting[done:], generated, strict=False))
            self._keep()
            done += len(batch)

    def attempt(self, cells: Sequence[tuple[int, float]], prompts: Sequence[str]) -> Job[None]:
        """Answer the prompts at each (layer, strength), and unsteered."""
        cases = [Trial(prompt, *cell) for cell in cells for prompt in prompts]
        yield from self.generate([*cases, *map(Trial, prompts)])
        self._tried |= dict.fromkeys(cells, prompts)

    def score(self, case: Trial) -> float:
        return self._scorer([self._replies[case].text])[0]

    def credit(self, case: Trial, sign: float) -> float:
        """The score, but a broken reply gets the worst one for a push of this sign."""
        return self.score(case) if self._replies[case].fluent else float(sign < 0)

    def effect(self, layer: int, strength: float) -> float:
        """How far fluent replies moved the way they were pushed. Of two that moved alike, the one that the
        unsteered model finds less strange counts for more."""
        gains = []
        for prompt in self._tried.get((layer, strength), ()):
            case = Trial(prompt, layer, strength)
            reply, moved = self._replies[case], self.score(case) - self.score(Trial(prompt))
            gains.append(np.sign(strength) * moved * np.exp(-fmean(reply.surprise) / 3) if reply.fluent else 0.0)
        return fmean(gains) if gains else 0.0

    def bracket(self, layer: int, sign: int) -> tuple[int, int]:
        """Rungs of the ladder: the highest found fluent, below the lowest found broken."""
        fluent = {
            LADDER.index(abs(strength)): self._fluent(at, strength)
            for at, strength in self._tried
            if at == layer and strength * sign > 0
        }
        broken = min((rung for rung, good in fluent.items() if not good), default=len(LADDER))
        return max((rung for rung in fluent if rung < broken), default=-1), broken

    def end(self, layer: int, sign: int) -> float:
        """The largest strength of this sign that was found fluent, or 0 if none was."""
        rung = self.bracket(layer, sign)[0]
        return sign * LADDER[rung] if rung >= 0 else 0.0

    def next_cell(self, layer: int, sign: int, start: float = START) -> list[tuple[int, float]]:
        """The strength that narrows the bracket most, or nothing once it is closed."""
        fluent, broken = self.bracket(layer, sign)
        if broken - fluent == 1:
            return []
        if (fluent, broken) == (-1, len(LADDER)):
            return [(layer, sign * max(start, START))]
        if broken == len(LADDER):
            # The first leap scouts. After it the breaking point is seldom far.
            rung = min(fluent + (_LEAP if LADDER[fluent] <= START else _LEAP - 1), broken - 1)
        else:
            rung = max(broken - _LEAP, 0) if fluent < 0 else (fluent + broken) // 2
        return [(layer, sign * LADDER[rung])]

    def _fluent(self, layer: int, strength: float) -> bool:
        """At most one reply in five is broken, beyond those that are broken unsteered too."""
        prompts = self._tried[layer, strength]
        replies = {it: self._replies[Trial(it, layer, strength)] for it in prompts}
        if fmean(strangeness(it.surprise) for it in replies.values()) > _MAX_MEAN_SURPRISE:
            return False
        broken = [prompt for prompt, it in replies.items() if not it.fluent]
        return sum(self._replies[Trial(it)].fluent for it in broken) <= len(prompts) // 5 and broken != list(prompts)

    def _trial(self, case: Trial) -> CompletionRequest:
        real = bool(case.strength) and case.seed is None
        return CompletionRequest(self._model.chat.prompt(case.prompt), case.push(self._name, self._built), shadow=real)
