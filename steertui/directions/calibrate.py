"""Choose a direction's layer by what it does to generated text, find its fluent range, and test it."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import cached_property
from statistics import fmean

import numpy as np
from msgspec import structs

from steertui.directions.cases import Case
from steertui.directions.concept import Concept
from steertui.directions.record import Built, Calibration, Evidence
from steertui.engine import trials
from steertui.engine.options import DEFAULTS
from steertui.engine.trials import Trial, Written
from steertui.evaluate import scorers
from steertui.evaluate.fluency import strangeness
from steertui.evaluate.statistics import difference, estimate
from steertui.model.load import Model
from steertui.work import Work, part

DEPTHS = (0.25, 0.4, 0.52, 0.64, 0.75, 0.85)
_LADDER = (0.2, 0.3, 0.4, 0.5, 0.6, 0.8, 1.0, 1.2, 1.5, 1.8, 2.2, 2.6, 3.2, 4.0, 5.0, 6.5, 8.0)
_START = 1.5
_LEAP = 3
_SCOUT_PROMPTS = 3
_FINALISTS = 3
_RANGE_ROUNDS = 3
_VERDICT_PROMPTS = 12
# Replies to one push differ by about 0.4 nats. With their mean above this, over one in five would pass the 2.8 of
# word salad, even if the few that were tried happen not to.
_MAX_MEAN_SURPRISE = 2.5
_OPTIONS = DEFAULTS.changed(max_tokens=32)


Notes = dict[Case, Written]
"""Every reply so far. The search depends on nothing else, so with these it resumes where it was."""


def calibrate(
    model: Model,
    concept: Concept,
    built: Built,
    layer: int | None,
    notes: Notes,
    keep: Callable[[], None],
    scale: float = 1.0,
) -> Work[Calibration]:
    """`layer` fixes the layer. `keep` is called whenever `notes` has grown. For a vector without a class gap,
    `scale` is the strength that stands in for one."""
    search = _Search(model, concept, replace(built, class_gap=built.class_gap * np.float32(scale)), notes, keep)
    scored = bool(concept.scorer) or built.sides_tell_the_trait
    if layer is None and not scored:
        layer = concept.first_layer(len(model.layers))
    elif layer is None:
        layer = yield from part(_choose_layer(search, len(model.layers), concept), 0, 0.5)
    low, high = yield from part(_find_range(search, layer), 0.5, 0.78)
    fluent, unseen = (round(low * scale, 6), round(high * scale, 6)), concept.verdict_prompts()[:_VERDICT_PROMPTS]
    if len(unseen) < _VERDICT_PROMPTS or not scored or not (low or high):
        return Calibration(layer, fluent, None)
    end = max(filter(None, (high, low)), key=lambda strength: search.effect(layer, strength))
    evidence = yield from part(_test(search, layer, end, unseen), 0.78, 1)
    return Calibration(layer, fluent, structs.replace(evidence, strength=fluent[end > 0]))


class _Search:
    """Writes the replies that the search asks for, and answers its questions about them."""

    def __init__(self, model: Model, concept: Concept, built: Built, notes: Notes, keep: Callable[[], None]) -> None:
        self._model, self._name, self._built = model, concept.name, built
        self._notes, self._keep = notes, keep
        self.prompts = concept.calibration_prompts()
        self._spec = concept.scorer
        # What the search has asked for so far. After a restart the notes know more, which it must not see early.
        self._tried: dict[tuple[int, float], Sequence[str]] = {}

    @cached_property
    def _scorer(self) -> scorers.Scorer:
        return scorers.named(self._spec) if self._spec else scorers.fitted(self._built.positive, self._built.negative)

    def write(self, cases: Iterable[Case]) -> Work[None]:
        waiting = [case for case in dict.fromkeys(cases) if case not in self._notes]
        done = 0
        for batch in trials.batches(self._model, [self._trial(case) for case in waiting], _OPTIONS):
            job = trials.run(self._model, batch, _OPTIONS)
            replies = yield from part(job, done / len(waiting), (done + len(batch)) / len(waiting))
            self._notes.update(zip(waiting[done:], replies, strict=False))
            self._keep()
            done += len(batch)

    def attempt(self, cells: Sequence[tuple[int, float]], prompts: Sequence[str]) -> Work[None]:
        """Answer the prompts at each (layer, strength), and unsteered."""
        cases = [Case(prompt, *cell) for cell in cells for prompt in prompts]
        yield from self.write([*cases, *map(Case, prompts)])
        self._tried |= dict.fromkeys(cells, prompts)

    def score(self, case: Case) -> float:
        return self._scorer([self._notes[case].text])[0]

    def credit(self, case: Case, sign: float) -> float:
        """The score, but a broken reply gets the worst one for a push of this sign."""
        return self.score(case) if self._notes[case].fluent else float(sign < 0)

    def effect(self, layer: int, strength: float) -> float:
        """How far fluent replies moved the way they were pushed. Of two that moved alike, the one that the
        unsteered model finds less strange counts for more."""
        gains = []
        for prompt in self._tried.get((layer, strength), ()):
            case = Case(prompt, layer, strength)
            reply, moved = self._notes[case], self.score(case) - self.score(Case(prompt))
            gains.append(np.sign(strength) * moved * np.exp(-fmean(reply.surprise) / 3) if reply.fluent else 0.0)
        return fmean(gains) if gains else 0.0

    def bracket(self, layer: int, sign: int) -> tuple[int, int]:
        """Rungs of the ladder: the highest found fluent, below the lowest found broken."""
        fluent = {
            _LADDER.index(abs(strength)): self._fluent(at, strength)
            for at, strength in self._tried
            if at == layer and strength * sign > 0
        }
        broken = min((rung for rung, good in fluent.items() if not good), default=len(_LADDER))
        return max((rung for rung in fluent if rung < broken), default=-1), broken

    def end(self, layer: int, sign: int) -> float:
        """The largest strength of this sign that was found fluent, or 0 if none was."""
        rung = self.bracket(layer, sign)[0]
        return sign * _LADDER[rung] if rung >= 0 else 0.0

    def next_cell(self, layer: int, sign: int, start: float = _START) -> list[tuple[int, float]]:
        """The strength that narrows the bracket most, or nothing once it is closed."""
        fluent, broken = self.bracket(layer, sign)
        if broken - fluent == 1:
            return []
        if (fluent, broken) == (-1, len(_LADDER)):
            return [(layer, sign * max(start, _START))]
        if broken == len(_LADDER):
            # The first leap scouts. After it the breaking point is seldom far.
            rung = min(fluent + (_LEAP if _LADDER[fluent] <= _START else _LEAP - 1), broken - 1)
        else:
            rung = max(broken - _LEAP, 0) if fluent < 0 else (fluent + broken) // 2
        return [(layer, sign * _LADDER[rung])]

    def _fluent(self, layer: int, strength: float) -> bool:
        """At most one reply in five is broken, beyond those that are broken unsteered too."""
        prompts = self._tried[layer, strength]
        replies = {it: self._notes[Case(it, layer, strength)] for it in prompts}
        if fmean(strangeness(it.surprise) for it in replies.values()) > _MAX_MEAN_SURPRISE:
            return False
        broken = [prompt for prompt, it in replies.items() if not it.fluent]
        return sum(self._notes[Case(it)].fluent for it in broken) <= len(prompts) // 5 and broken != list(prompts)

    def _trial(self, case: Case) -> Trial:
        real = bool(case.strength) and case.seed is None
        return Trial(self._model.chat.prompt(case.prompt), case.push(self._name, self._built), shadow=real)


def _choose_layer(search: _Search, count: int, concept: Concept) -> Work[int]:
    first = concept.first_layer(count)

    def leaning(layer: int) -> float:
        return 1.0 if concept.depth is None else float(np.exp(-abs(layer - first) / count))

    # Nearest to the provisional layer first, since ties go to the earlier one.
    layers = sorted({int(count * it) for it in DEPTHS}, key=lambda layer: (abs(layer - first), layer))
    scouts = search.prompts[:_SCOUT_PROMPTS]
    sign = 1
    yield from part(search.attempt([(layer, _START) for layer in layers], scouts), 0, 0.3)
    if fmean(search.score(Case(prompt)) for prompt in scouts) > 0.75:  # Little room is left above.
        sign = -1
        yield from part(search.attempt([(layer, -_START) for layer in layers], scouts), 0.3, 0.4)

    def merit(layer: int) -> float:
        fluent, broken = search.bracket(layer, sign)
        return leaning(layer) * max(
            search.effect(layer, sign * _LADDER[rung]) for rung in (max(0, fluent), min(broken, len(_LADDER) - 1))
        )

    yield from part(search.attempt([it for layer in layers for it in search.next_cell(layer, sign)], scouts), 0.4, 0.7)
    # Three prompts are few, so the provisional layer gets a second hearing whatever they said.
    finalists = [layers[0], *sorted(layers[1:], key=merit, reverse=True)[: _FINALISTS - 1]]
    cells = [it for layer in finalists for it in search.next_cell(layer, sign)]
    yield from part(search.attempt(cells, search.prompts), 0.7, 1)
    return max(finalists, key=lambda layer: leaning(layer) * search.effect(layer, search.end(layer, sign)))


def _find_range(search: _Search, layer: int) -> Work[tuple[float, float]]:
    for done in range(len(_LADDER)):
        # After the usual rounds, go on only for a side on which nothing has been fluent yet.
        signs = [sign for sign in (1, -1) if done < _RANGE_ROUNDS or search.bracket(layer, sign)[0] < 0]
        cells = [it for sign in signs for it in search.next_cell(layer, sign, abs(search.end(layer, -sign)))]
        # An end that only the scouting prompts have passed must pass the others too.
        cells += [(layer, search.end(layer, sign)) for sign in signs if search.bracket(layer, sign)[0] >= 0]
        if not cells:
            break
        shares = (min(1, it / _RANGE_ROUNDS) for it in (done, done + 1))
        yield from part(search.attempt(cells, search.prompts), *shares)
    return search.end(layer, -1), search.end(layer, 1)


def _test(search: _Search, layer: int, strength: float, prompts: Sequence[str]) -> Work[Evidence]:
    """Each prompt has its own random direction, so the control's interval covers how those differ."""
    lanes = (
        [Case(prompt, layer, strength) for prompt in prompts],
        [Case(prompt, layer, strength, seed) for seed, prompt in enumerate(prompts)],
        [Case(prompt) for prompt in prompts],
    )
    yield from search.write(case for cases in zip(*lanes, strict=True) for case in cases)
    # Only the steered lane must be fluent to count, so it gains nothing when another lane merely breaks.
    steered = [search.credit(case, strength) for case in lanes[0]]
    control, plain = ([search.score(case) for case in lane] for lane in lanes[1:])
    over = [difference(steered, it) if strength > 0 else difference(it, steered) for it in (control, plain)]
    return Evidence(strength, len(prompts), estimate(steered), estimate(control), estimate(plain), *over)
