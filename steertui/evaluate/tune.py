"""Search layer and strength by successive halving. It sees the tuning prompts alone."""

import math
from collections.abc import Mapping, Sequence
from statistics import fmean

from steertui.common.jobs import Job, subjob
from steertui.concepts.prompt_sets import gist
from steertui.directions.calibration.layer_choice import DEPTHS
from steertui.directions.trial import lane_trials
from steertui.evaluate.runs import Cell, Tuning
from steertui.evaluate.trial_runner import ScoredSample, TrialRunner, digest
from steertui.scoring.statistics import estimate

Place = tuple[int, float]
"""A layer and a strength."""
Lanes = tuple[list[ScoredSample], list[ScoredSample], list[ScoredSample]]
"""The samples of the steered, control and plain lanes, by prompt."""

_FIRST_PROMPTS = 3
_SHARE_KEPT = 1 / 4
_FINALISTS = 3
# Confirmation draws its random directions from the seeds below this one.
_FIRST_SEED = 1_000_000


def search_key(runner: TrialRunner) -> str:
    goal = runner.goal
    return digest(runner.conditions, runner.scorer, goal.sign, goal.tuning, goal.layers, goal.strengths)


def tune(runner: TrialRunner) -> Job[Tuning]:
    """Find the best layer and strength. This depends only on the replies, so with those saved it can resume."""
    goal, layer_count = runner.goal, runner.model.layer_count
    prompts = [row["prompt"] for row in goal.tuning]
    runner.run.tuned_on |= set(map(gist, prompts))
    runner.save()

    layers = goal.layers or sorted({int(layer_count * depth) for depth in DEPTHS})
    alive = [(layer, goal.sign * strength) for layer in layers for strength in goal.strengths]
    tried: dict[Place, Lanes] = {}
    sizes = sorted({min(len(prompts), size) for size in (_FIRST_PROMPTS, 2 * _FIRST_PROMPTS, len(prompts))})
    progress = [0.85 * (1 - 0.4**done) / (1 - 0.4 ** len(sizes)) for done in range(len(sizes) + 1)]
    for done, size in enumerate(sizes):
        tried |= yield from subjob(attempt(runner, alive, prompts[:size]), progress[done], progress[done + 1])
        alive = _ranked(tried, alive)[: max(_FINALISTS, math.ceil(len(alive) * _SHARE_KEPT))]

    between = _between(alive[0], [goal.sign * strength for strength in goal.strengths])
    tried |= yield from subjob(attempt(runner, between, prompts), progress[-1], 1)
    cells = {}
    for place, lanes in sorted(tried.items()):
        steered, control, plain = (estimate([reply.score for reply in lane]) for lane in lanes)
        cells[place] = Cell(*place, len(lanes[0]), steered, control, plain)
    result = Tuning(cells[_ranked(tried, [alive[0], *between])[0]], tuple(cells.values()))
    runner.run.tunings[search_key(runner)] = result
    runner.save()
    return result


def attempt(runner: TrialRunner, places: Sequence[Place], prompts: Sequence[str]) -> Job[dict[Place, Lanes]]:
    """Score each place. Each prompt has its own random direction, so that no lucky one flatters or hides an effect."""
    trials = {place: lane_trials(prompts, *place, _FIRST_SEED) for place in places}
    outcomes = yield from runner.outcomes([trial for lanes in trials.values() for lane in lanes for trial in lane])
    scored = {}
    for place, lanes in trials.items():
        steered, control, plain = ([outcomes[trial] for trial in lane] for lane in lanes)
        scored[place] = steered, control, plain
    return scored


def _ranked(tried: Mapping[Place, Lanes], places: Sequence[Place]) -> list[Place]:
    def merit(place: Place) -> tuple[float, float, float]:
        steered, control, plain = (fmean(reply.score for reply in lane) for lane in tried[place])
        # A push that showed the trait but broke is nearer than one that showed none. Then the gentler one wins.
        return round(steered - max(control, plain), 9), fmean(reply.trait for reply in tried[place][0]), -abs(place[1])

    return sorted(places, key=merit, reverse=True)


def _between(place: Place, strengths: Sequence[float]) -> list[Place]:
    """Give the places halfway to the strengths on either side. The usable range is often narrower than the grid."""
    layer, strength = place
    index = strengths.index(strength)
    neighbours = [other for other in strengths[max(0, index - 1) : index + 2] if other != strength]
    return [(layer, round((strength + other) / 2, 4)) for other in neighbours]
