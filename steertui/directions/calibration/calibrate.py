"""Calibrate a direction: pick its layer, find its recommended strength and its ranges, and give it a verdict."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from msgspec import structs

from steertui.common.errors import UserError
from steertui.common.jobs import Job, subjob
from steertui.concepts.concept import Concept
from steertui.directions.calibration import grid
from steertui.directions.calibration.calibration_trials import CalibrationTrials
from steertui.directions.calibration.layer_choice import choose_layer
from steertui.directions.calibration.strengths import StrengthSearch
from steertui.directions.storage.stored_direction import Calibration, Evidence, Faults, StoredDirection
from steertui.model.model import Model
from steertui.scoring.judge import SHOWN
from steertui.scoring.statistics import compare
from steertui.steering.direction import PROVISIONAL_RANGE
from steertui.steering.state import SteeringState, setting_at
from steertui.trials.cache import Cache
from steertui.trials.runner import Runner
from steertui.trials.trial import Trial, lane_trials

_VERDICT_PROMPTS = 12
_MOST_BROKEN = 1
_EASED_START, _STEADY_START = 2.0, 0.5
"""A search starts at this many times the strength that its concept gives."""
_TRAINED_STRENGTH = 0.4
"""This stands in for the concept's strength, since trained pushes are far stronger."""


def calibrate(
    model: Model, concept: Concept, stored: StoredDirection, layer: int | None, cache: Cache
) -> Job[Calibration]:
    """Calibrate at `layer`, or at the best layer if that is None."""
    setting, by_layer, imported = setting_at(1, concept.mode), stored.by_layer, stored.provenance.origin
    if not setting.definition.takes_strength or setting.meter not in (None, stored.provenance.name):
        raise UserError(
            f"{concept.name} can't be calibrated as `{concept.mode}`. That needs a strength, and no other fader."
        )
    # An imported vector has no class gap. This strength stands in for one.
    scale = stored.provenance.provisional_strength / PROVISIONAL_RANGE[1] if imported else 1
    scaled = replace(stored, by_layer=replace(by_layer, class_gap=by_layer.class_gap * np.float32(scale)))
    trials = CalibrationTrials(model, concept, scaled, cache)
    tokens = trials.full.options.max_tokens

    def unscaled(ends: tuple[float, float]) -> tuple[float, float]:
        return round(ends[0] * scale, 6), round(ends[1] * scale, 6)

    one_pair = not imported and min(len(by_layer.positive), len(by_layer.negative)) < 2  # That is too few to score by.
    if not concept.scorer and (one_pair or not by_layer.can_fit_scorer):
        layer = concept.first_layer(model.layer_count) if layer is None else layer
        return Calibration(layer, unscaled((yield from StrengthSearch(trials, layer).steady_range(1.0))), None, tokens)

    if not imported:
        yield from subjob(trials.measure_baselines(), 0, 0.06)
    search, best = yield from subjob(_recommend(trials, layer), 0.06, 0.45)
    steady_start = yield from subjob(search.mean_size(best), 0.45, 0.45)
    unseen = concept.verdict_prompts()[:_VERDICT_PROMPTS]
    lanes = lane_trials(unseen if len(unseen) == _VERDICT_PROMPTS else [], trials.state(search.layer, best), 0)
    # These replies don't depend on each other, and a full batch takes less time than several small ones.
    together = [*search.first_trials(best, steady_start), *(trial for lane in lanes for trial in lane)]
    yield from subjob(trials.full.samples(together), 0.45, 0.88)
    steady = yield from subjob(search.steady_range(steady_start), 0.88, 0.98)
    low, high = yield from subjob(search.own_range(best, steady), 0.98, 0.98)
    recommended = round(best * scale, 6)
    evidence = (yield from subjob(_evidence(trials, lanes, recommended), 0.98, 1)) if lanes[0] else None
    if evidence and evidence.faults and evidence.faults.broken <= _MOST_BROKEN:  # These outnumber the range's replies.
        low, high = min(low, best), max(high, best)
    baseline, own_range = trials.baselines.get(search.layer), unscaled((low, high))
    return Calibration(search.layer, unscaled(steady), evidence, tokens, baseline, own_range, recommended, concept.mode)


def _recommend(trials: CalibrationTrials, layer: int | None) -> Job[tuple[StrengthSearch, float]]:
    """Return the search at the chosen layer, and its strength with the most good replies."""
    yield from subjob(_choose_pole(trials), 0, 0.05)
    strength = _TRAINED_STRENGTH if trials.stored.by_layer.trained else trials.concept.strength
    size = grid.nearest(
        strength * (_EASED_START if setting_at(1, trials.concept.mode).definition.gain else _STEADY_START)
    )
    if layer is None:
        layer, size = yield from subjob(choose_layer(trials, size), 0.05, 0.5)
    search = StrengthSearch(trials, layer)
    return search, (yield from subjob(search.recommend(size), 0.5, 1))


def _choose_pole(trials: CalibrationTrials) -> Job[None]:
    """Aim for the positive pole, unless the plain replies are there already."""
    yield from trials.aim_at(1)
    plain = yield from _shown(trials, trials.short, trials.at(SteeringState()))
    if sum(plain) > 0.75 * len(plain):
        yield from trials.aim_at(-1)


def _shown(trials: CalibrationTrials, runner: Runner, wanted: Sequence[Trial]) -> Job[list[bool]]:
    return [trait >= SHOWN for trait, _ in (yield from runner.traits(wanted, trials.judge))]


def _evidence(trials: CalibrationTrials, lanes: Sequence[Sequence[Trial]], strength: float) -> Job[Evidence]:
    """Only a steered reply must be good to count, so it gains nothing when another lane merely breaks."""
    judged = yield from trials.judgements(trials.full, lanes[0])
    control = yield from _shown(trials, trials.full, lanes[1])
    plain = yield from _shown(trials, trials.full, lanes[2])
    off_prompt = sum(judgement.shows and not judgement.answers for judgement in judged)
    faults = Faults(
        no_trait=sum(judgement.readable and not judgement.shows for judgement in judged),
        off_prompt=off_prompt if trials.judge.encoder else None,
        broken=sum(not judgement.readable for judgement in judged),
    )
    comparison = compare([judgement.good for judgement in judged], control, plain)
    return Evidence(**structs.asdict(comparison), strength=strength, prompts=len(judged), faults=faults)
