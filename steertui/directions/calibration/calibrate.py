"""Calibrate a direction: pick its layer, find its recommended strength and its ranges, and give it a verdict."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np
from msgspec import structs

from steertui.common.jobs import Job, subjob
from steertui.concepts.concept import Concept
from steertui.directions.calibration.ladder import nearest_rung
from steertui.directions.calibration.layer_choice import choose_layer
from steertui.directions.calibration.strengths import StrengthSearch
from steertui.directions.calibration.trial_replies import SHORT, Replies, TrialReplies
from steertui.directions.storage.stored_direction import Calibration, Evidence, Faults, LayerVectors
from steertui.directions.trial import Trial, lane_trials
from steertui.model.model import Model
from steertui.scoring.statistics import difference, estimate

VERDICT_PROMPTS = 12
_MOST_BROKEN = 1
_EASED_START = 2.0
"""An eased push starts at this many times the strength that a concept gives for a steady one."""
_STEADY_START = 1.0
_TRAINED_START = 0.8


def calibrate(
    model: Model,
    concept: Concept,
    by_layer: LayerVectors,
    layer: int | None,
    saved: Replies,
    save: Callable[[], None],
    scale: float | None = None,
) -> Job[Calibration]:
    """Calibrate at `layer`, or at the best layer if that is None. `save` is called whenever `saved` has grown. For a
    vector without a class gap, `scale` is the strength that stands in for one."""
    scaled = replace(by_layer, class_gap=by_layer.class_gap * np.float32(scale or 1))
    replies = TrialReplies(model, concept, scaled, saved, save)

    def unscaled(strength: float) -> float:
        return round(strength * (scale or 1), 6)

    one_pair = scale is None and min(len(by_layer.positive), len(by_layer.negative)) < 2  # That is too few to score by.
    if not concept.scorer and (one_pair or not by_layer.can_fit_scorer):
        layer = concept.first_layer(model.layer_count) if layer is None else layer
        low, high = yield from StrengthSearch(replies, layer).steady_range(_STEADY_START)
        return Calibration(layer, (unscaled(low), unscaled(high)), None, tokens=replies.tokens)

    if scale is None:
        yield from subjob(replies.measure_baselines(), 0, 0.06)
    layer, search, best = yield from subjob(recommend(replies, concept, by_layer, layer), 0.06, 0.45)
    eased_to = yield from subjob(search.eased_down_to(best), 0.45, 0.45)
    unseen = concept.verdict_prompts()[:VERDICT_PROMPTS]
    unseen = unseen if len(unseen) == VERDICT_PROMPTS else []
    # These replies don't depend on each other, and a full batch takes less time than three small ones.
    together = [*search.first_trials(best, eased_to), *(Trial(prompt, layer, best, eased=True) for prompt in unseen)]
    yield from subjob(replies.generate(together, replies.tokens), 0.45, 0.75)
    steady = yield from subjob(search.steady_range(eased_to), 0.75, 0.85)
    eased = yield from subjob(search.eased_range(best, steady), 0.85, 0.85)
    evidence = None
    if unseen:
        evidence = yield from subjob(gather_evidence(replies, layer, best, unseen), 0.85, 1)
        if evidence.faults and evidence.faults.broken <= _MOST_BROKEN:  # These replies outnumber those of the range.
            eased = min(eased[0], best), max(eased[1], best)
        evidence = structs.replace(evidence, strength=unscaled(best))
    return Calibration(
        layer=layer,
        range=(unscaled(steady[0]), unscaled(steady[1])),
        evidence=evidence,
        tokens=replies.tokens,
        baseline=replies.baseline(layer),
        eased_range=(unscaled(eased[0]), unscaled(eased[1])),
        recommended=unscaled(best),
    )


def recommend(
    replies: TrialReplies, concept: Concept, by_layer: LayerVectors, layer: int | None
) -> Job[tuple[int, StrengthSearch, float]]:
    """Give the layer, the search at that layer, and the eased strength with the most good replies."""
    yield from subjob(_choose_pole(replies), 0, 0.05)
    rung = nearest_rung(_TRAINED_START if by_layer.trained else _EASED_START * concept.strength)
    if layer is None:
        layer, rung = yield from subjob(choose_layer(replies, len(by_layer.vectors), concept, rung), 0.05, 0.5)
    search = StrengthSearch(replies, layer)
    return layer, search, (yield from subjob(search.recommend(rung), 0.5, 1))


def _choose_pole(replies: TrialReplies) -> Job[None]:
    """Aim for the positive pole, unless the plain replies are there already."""
    yield from replies.look_for(1)
    plain = yield from replies.judged([*map(Trial, replies.prompts)], SHORT)
    if sum(judgement.shows for judgement in plain) > 0.75 * len(plain):
        yield from replies.look_for(-1)


def gather_evidence(replies: TrialReplies, layer: int, strength: float, prompts: Sequence[str]) -> Job[Evidence]:
    """Judge the lanes. Each prompt has its own random direction, so the control's interval covers how those differ."""
    lanes = lane_trials(prompts, layer, strength, first_seed=0, eased=True)
    judged = yield from subjob(replies.judged(lanes[0], replies.tokens), 0, 0)
    others = yield from subjob(replies.judged([*lanes[1], *lanes[2]], replies.tokens), 0, 1)
    # Only a steered reply must be good to count, so it gains nothing when another lane merely breaks.
    steered = [float(judgement.good) for judgement in judged]
    shown = [float(judgement.shows) for judgement in others]
    control, plain = shown[: len(prompts)], shown[len(prompts) :]
    faults = Faults(
        no_trait=sum(judgement.readable and not judgement.shows for judgement in judged),
        off_prompt=sum(judgement.shows and not judgement.answers for judgement in judged)
        if replies.checks_answers
        else None,
        broken=sum(not judgement.readable for judgement in judged),
    )
    gains = difference(steered, control), difference(steered, plain)
    return Evidence(strength, len(prompts), estimate(steered), estimate(control), estimate(plain), *gains, faults)
