"""Calibrate a direction: pick its layer, find its fluent range, and gather the evidence for its verdict."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np
from msgspec import structs

from steertui.common.jobs import Job, subjob
from steertui.directions.calibration.layer_choice import choose_layer
from steertui.directions.calibration.trial_replies import LADDER, Replies, Search
from steertui.directions.concept import Concept
from steertui.directions.stored_direction import Calibration, Evidence, LayerVectors
from steertui.directions.trial import lane_trials
from steertui.model.model import Model
from steertui.scoring.statistics import difference, estimate

_RANGE_ROUNDS = 3
_VERDICT_PROMPTS = 12


def calibrate(
    model: Model,
    concept: Concept,
    by_layer: LayerVectors,
    layer: int | None,
    replies: Replies,
    save_replies: Callable[[], None],
    scale: float = 1.0,
) -> Job[Calibration]:
    """Calibrate at `layer`, or at the best layer if that is None. `save_replies` is called whenever `replies` has
    grown. For a vector without a class gap, `scale` is the strength that stands in for one."""
    scaled = replace(by_layer, class_gap=by_layer.class_gap * np.float32(scale))
    search = Search(model, concept, scaled, replies, save_replies)
    scored = bool(concept.scorer) or by_layer.can_fit_scorer
    if layer is None and not scored:
        layer = concept.first_layer(model.layer_count)
    elif layer is None:
        layer = yield from subjob(choose_layer(search, model.layer_count, concept), 0, 0.5)
    low, high = yield from subjob(find_range(search, layer), 0.5, 0.78)
    fluent_range = (round(low * scale, 6), round(high * scale, 6))
    unseen = concept.verdict_prompts()[:_VERDICT_PROMPTS]
    if len(unseen) < _VERDICT_PROMPTS or not scored or not (low or high):
        return Calibration(layer, fluent_range, None)
    end = max(filter(None, (high, low)), key=lambda strength: search.effect(layer, strength))
    evidence = yield from subjob(gather_evidence(search, layer, end, unseen), 0.78, 1)
    return Calibration(layer, fluent_range, structs.replace(evidence, strength=round(end * scale, 6)))


def find_range(search: Search, layer: int) -> Job[tuple[float, float]]:
    for done in range(len(LADDER)):
        # After the usual rounds, go on only for a side on which nothing has been fluent yet.
        signs = [sign for sign in (1, -1) if done < _RANGE_ROUNDS or search.bracket(layer, sign)[0] < 0]
        cells = [cell for sign in signs for cell in search.next_cell(layer, sign, abs(search.end(layer, -sign)))]
        # An end that only the scouting prompts have passed must pass the others too.
        cells += [(layer, search.end(layer, sign)) for sign in signs if search.bracket(layer, sign)[0] >= 0]
        if not cells:
            break
        start, end = min(1, done / _RANGE_ROUNDS), min(1, (done + 1) / _RANGE_ROUNDS)
        yield from subjob(search.attempt(cells, search.prompts), start, end)
    return search.end(layer, -1), search.end(layer, 1)


def gather_evidence(search: Search, layer: int, strength: float, prompts: Sequence[str]) -> Job[Evidence]:
    """Score the lanes. Each prompt has its own random direction, so the control's interval covers how those differ."""
    lanes = lane_trials(prompts, layer, strength, first_seed=0)
    yield from search.generate(trial for same_prompt in zip(*lanes, strict=True) for trial in same_prompt)
    # Only the steered lane must be fluent to count, so it gains nothing when another lane merely breaks.
    steered = [search.credit(trial, strength) for trial in lanes[0]]
    control, plain = ([search.score(trial) for trial in lane] for lane in lanes[1:])
    gains = [difference(steered, other) if strength > 0 else difference(other, steered) for other in (control, plain)]
    return Evidence(strength, len(prompts), estimate(steered), estimate(control), estimate(plain), *gains)
