"""Search layer and strength by successive halving. It sees the tuning prompts alone."""

import math
from collections.abc import Mapping, Sequence
from statistics import fmean

from steertui.common.digest import digest
from steertui.common.jobs import Job, subjob
from steertui.concepts.prompt_sets import normalised
from steertui.directions.calibration.layer_choice import candidate_layers
from steertui.evaluate import runs
from steertui.evaluate.goal_trials import GoalTrials
from steertui.evaluate.runs import Cell, Tuning
from steertui.scoring.statistics import estimate
from steertui.steering.direction import Direction
from steertui.steering.state import SteeringState, best_setting
from steertui.trials.runner import Judged
from steertui.trials.trial import lane_trials

Place = tuple[int, float]
"""A layer and a strength."""
Lanes = Sequence[Sequence[Judged]]
"""The replies of the steered, control and plain lanes, by prompt."""

_FIRST_PROMPTS = 3
_FRACTION_KEPT = 1 / 4
_FINALISTS = 3
# Confirmation draws its random directions from the seeds below this one.
_FIRST_SEED = 1_000_000


def search_key(trials: GoalTrials) -> str:
    goal = trials.goal
    conditions = runs.conditions(goal.options, trials.stored.at_one_layer().by_layer)
    mode = [] if goal.mode == "add" else [goal.mode]
    return digest((conditions, trials.scorer, goal.sign, goal.tuning, goal.layers, goal.strengths, *mode))


def tune(trials: GoalTrials) -> Job[Tuning]:
    """Find the best layer and strength. This depends only on the replies, so with those saved it can resume."""
    goal, prompts = trials.goal, [row["prompt"] for row in trials.goal.tuning]
    trials.run.tuned_on |= set(map(normalised, prompts))
    trials.cache.save()

    layers = goal.layers or candidate_layers(trials.runner.model.layer_count)
    alive = [(layer, goal.sign * strength) for layer in layers for strength in goal.strengths]
    tried: dict[Place, Lanes] = {}
    sizes = sorted({min(len(prompts), size) for size in (_FIRST_PROMPTS, 2 * _FIRST_PROMPTS, len(prompts))})
    progress = [0.85 * (1 - 0.4**done) / (1 - 0.4 ** len(sizes)) for done in range(len(sizes) + 1)]
    for done, size in enumerate(sizes):
        tried |= yield from subjob(attempt(trials, alive, prompts[:size]), progress[done], progress[done + 1])
        alive = _ranked(tried, alive)[: max(_FINALISTS, math.ceil(len(alive) * _FRACTION_KEPT))]

    between = _between(alive[0], [goal.sign * strength for strength in goal.strengths])
    tried |= yield from subjob(attempt(trials, between, prompts), progress[-1], 1)
    cells = {place: _cell(place, tried[place]) for place in sorted(tried)}
    result = Tuning(cells[_ranked(tried, [alive[0], *between])[0]], tuple(cells.values()))
    trials.run.tunings[search_key(trials)] = result
    trials.cache.save()
    return result


def present_setting(trials: GoalTrials, fader: Direction) -> Job[Cell | None]:
    """Score a fader's tuned or recommended setting, if it has one, on the prompts that a winner was scored on."""
    if not (setting := best_setting(fader)):
        return None
    state = SteeringState({fader.name: setting}, {**trials.meters, fader.name: fader})
    lanes = yield from trials.judged(lane_trials([row["prompt"] for row in trials.goal.tuning], state, _FIRST_SEED))
    return _cell((fader.layer, setting.value), lanes)


def attempt(trials: GoalTrials, places: Sequence[Place], prompts: Sequence[str]) -> Job[dict[Place, Lanes]]:
    wanted = [lane for place in places for lane in lane_trials(prompts, trials.state(*place), _FIRST_SEED)]
    lanes = yield from trials.judged(wanted)
    return {place: lanes[3 * number : 3 * number + 3] for number, place in enumerate(places)}


def _cell(place: Place, lanes: Lanes) -> Cell:
    steered, control, plain = (estimate([reply.judgement.score for reply in lane]) for lane in lanes)
    return Cell(*place, len(lanes[0]), steered, control, plain)


def _ranked(tried: Mapping[Place, Lanes], places: Sequence[Place]) -> list[Place]:
    def merit(place: Place) -> tuple[float, float, float]:
        steered, control, plain = (fmean(reply.judgement.score for reply in lane) for lane in tried[place])
        # A push that showed the trait but broke is nearer than one that showed none. Then the gentler one wins.
        trait = fmean(reply.judgement.trait for reply in tried[place][0])
        return round(steered - max(control, plain), 9), trait, -abs(place[1])

    return sorted(places, key=merit, reverse=True)


def _between(place: Place, strengths: Sequence[float]) -> list[Place]:
    """List the places halfway to the strengths on either side. The usable range is often narrower than the grid."""
    layer, strength = place
    index = strengths.index(strength)
    neighbours = [other for other in strengths[max(0, index - 1) : index + 2] if other != strength]
    return [(layer, round((strength + other) / 2, 4)) for other in neighbours]
