"""Pick the layer at which an eased push gives the most good replies."""

import math
from collections.abc import Sequence
from statistics import fmean

from steertui.common.jobs import Job, subjob
from steertui.concepts.concept import Concept
from steertui.directions.calibration.ladder import LADDER, within
from steertui.directions.calibration.trial_replies import SHORT, TrialReplies
from steertui.directions.trial import Trial

DEPTHS = (0.25, 0.4, 0.52, 0.64, 0.75, 0.85)
_SCOUT_PROMPTS = 2
_FINALISTS = 3
_PROMISING = 0.3


def choose_layer(replies: TrialReplies, layer_count: int, concept: Concept, rung: int) -> Job[tuple[int, int]]:
    """Give the layer, and the rung at which it was chosen. Easing forgives a strength that is too high, so one rung
    serves all layers, and is raised only if none of them shows the trait."""
    provisional = concept.first_layer(layer_count)
    # The layers nearest to the provisional one come first, since ties go to the earlier one.
    layers = sorted({int(layer_count * depth) for depth in DEPTHS}, key=lambda layer: (abs(layer - provisional), layer))

    def merits(candidates: Sequence[int], prompts: Sequence[str]) -> Job[dict[int, float]]:
        strength = replies.sign * LADDER[rung]
        trials = [Trial(prompt, layer, strength, eased=True) for layer in candidates for prompt in prompts]
        judgements = dict(zip(trials, (yield from replies.judged(trials, SHORT)), strict=True))
        result = {}
        for layer in candidates:
            leaning = math.exp(-abs(layer - provisional) / layer_count)
            result[layer] = leaning * fmean(judgements[trial].credit for trial in trials if trial.layer == layer)
        return result

    scouted = yield from subjob(merits(layers, replies.prompts[:_SCOUT_PROMPTS]), 0, 0.5)
    if max(scouted.values()) < _PROMISING:
        rung = within(rung + 2)
        scouted = yield from subjob(merits(layers, replies.prompts[:_SCOUT_PROMPTS]), 0.5, 0.6)
    # Two prompts are few, so the provisional layer is a finalist whatever they showed.
    finalists = [layers[0], *sorted(layers[1:], key=scouted.__getitem__, reverse=True)[: _FINALISTS - 1]]
    final = yield from subjob(merits(finalists, replies.prompts), 0.6, 1)
    return max(finalists, key=final.__getitem__), rung
