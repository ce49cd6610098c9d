"""Search layer and strength by successive halving. It sees the tuning prompts alone."""

import math
from collections.abc import Mapping, Sequence
from statistics import fmean

from steertui.common.jobs import Job, subjob
from steertui.directions.calibration.layer_choice import DEPTHS
from steertui.directions.prompt_sets import gist
from steertui.directions.trial import Trial
from steertui.evaluate.runs import Cell, Tuning
from steertui.evaluate.trial_runner import ScoredSample, TrialRunner, digest
from steertui.scoring.statistics import estimate

Place = tuple[int, float]
"""A layer and a strength."""
Lanes = tuple[list[ScoredSample], list[ScoredSample], list[ScoredSample]]
"""Steered, control and plain, by prompt."""

_FIRST_PROMPTS = 3
_KEPT = 1 / 4
_FINALISTS = 3
# Confirmation draws its random directions from the seeds below this one.
_SEEDS = 1_000_000


def search_key(runner: TrialRunner) -> str:
    goal = runner.goal
    return digest(runner.conditions, runner.scorer, goal.sign, goal.tuning, goal.layers, goal.strengths)


def tune(runner: TrialRunner) -> Job[Tuning]:
    """It depends on nothing but the replies, so with those kept it resumes where it was."""
    goal, count = runner.goal, runner.model.layer_count
    prompts = [row["prompt"] for row in goal.tuning]
    runner.run.tuned_on |= set(map(gist, prompts))
    runner.save()

    layers = goal.layers or sorted({int(count * depth) for depth in DEPTHS})
    alive = [(layer, goal.sign * strength) for layer in layers for strength in goal.strengths]
    tried: dict[Place, Lanes] = {}
    sizes = sorted({min(len(prompts), it) for it in (_FIRST_PROMPTS, 2 * _FIRST_PROMPTS, len(prompts))})
    ends = [0.85 * (1 - 0.4**done) / (1 - 0.4 ** len(sizes)) for done in range(len(sizes) + 1)]
    for done, size in enumerate(sizes):
        tried |= yield from subjob(attempt(runner, alive, prompts[:size]), *ends[done : done + 2])
        alive = _best(tried, alive)[: max(_FINALISTS, math.ceil(len(alive) * _KEPT))]

    between = _between(alive[0], [goal.sign * it for it in goal.strengths])
    tried |= yield from subjob(attempt(runner, between, prompts), ends[-1], 1)
    cells = {
        place: Cell(*place, len(lanes[0]), *(estimate([it.score for it in lane]) for lane in lanes))
        for place, lanes in sorted(tried.items())
    }
    result = Tuning(cells[_best(tried, [alive[0], *between])[0]], tuple(cells.values()))
    runner.run.tunings[search_key(runner)] = result
    runner.save()
    return result


def attempt(runner: TrialRunner, places: Sequence[Place], prompts: Sequence[str]) -> Job[dict[Place, Lanes]]:
    """Each prompt has a random direction of its own, so that no lucky one flatters or hides an effect."""
    lanes = {
        place: (
            [Trial(prompt, *place) for prompt in prompts],
            [Trial(prompt, *place, seed) for seed, prompt in enumerate(prompts, _SEEDS)],
            [Trial(prompt) for prompt in prompts],
        )
        for place in places
    }
    found = yield from runner.outcomes([case for three in lanes.values() for lane in three for case in lane])
    return {
        place: ([found[it] for it in steered], [found[it] for it in control], [found[it] for it in plain])
        for place, (steered, control, plain) in lanes.items()
    }


def _best(tried: Mapping[Place, Lanes], places: Sequence[Place]) -> list[Place]:
    def merit(place: Place) -> tuple[float, float, float]:
        steered, control, plain = (fmean(it.score for it in lane) for lane in tried[place])
        # A push that showed the trait but broke is nearer than one that showed none. Then the gentler one wins.
        return round(steered - max(control, plain), 9), fmean(it.trait for it in tried[place][0]), -abs(place[1])

    return sorted(places, key=merit, reverse=True)


def _between(place: Place, strengths: Sequence[float]) -> list[Place]:
    """Halfway to the strengths on either side: the usable range is often narrower than the grid."""
    layer, strength = place
    at = strengths.index(strength)
    return [(layer, round((strength + it) / 2, 4)) for it in strengths[max(0, at - 1) : at + 2] if it != strength]
