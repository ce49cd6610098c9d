"""Pick the layer at which a push gives the most good replies."""

import math
from collections.abc import Sequence
from statistics import fmean

from steertui.common.jobs import Job, subjob
from steertui.directions.calibration import grid
from steertui.directions.calibration.calibration_trials import CalibrationTrials
from steertui.trials.trial import Trial

_DEPTHS = (0.25, 0.4, 0.52, 0.64, 0.75, 0.85)
_FIRST_PROMPTS = 2
_FINALISTS = 3
_PROMISING = 0.3


def candidate_layers(layer_count: int) -> list[int]:
    return sorted({int(layer_count * depth) for depth in _DEPTHS})


def choose_layer(trials: CalibrationTrials, size: float) -> Job[tuple[int, float]]:
    """Return the layer, and the size of the strength at which it was chosen. Easing forgives one that is too high, so
    one size serves all layers, and is raised only if none of them shows the trait."""
    layer_count = len(trials.stored.by_layer.vectors)
    provisional = trials.concept.first_layer(layer_count)
    # The layers nearest to the provisional one come first, since ties go to the earlier one.
    layers = sorted(candidate_layers(layer_count), key=lambda layer: abs(layer - provisional))

    def merits(candidates: Sequence[int], prompts: Sequence[str]) -> Job[dict[int, float]]:
        wanted = [Trial(prompt, trials.state(layer, trials.sign * size)) for layer in candidates for prompt in prompts]
        judgements = iter((yield from trials.judgements(trials.short, wanted)))
        credit = {layer: fmean(next(judgements).credit for _ in prompts) for layer in candidates}
        return {layer: math.exp(-abs(layer - provisional) / layer_count) * credit[layer] for layer in candidates}

    first = yield from subjob(merits(layers, trials.prompts[:_FIRST_PROMPTS]), 0, 0.5)
    if max(first.values()) < _PROMISING:
        size = grid.nearest(size, 2)
        first = yield from subjob(merits(layers, trials.prompts[:_FIRST_PROMPTS]), 0.5, 0.6)
    # Two prompts are few, so the provisional layer is a finalist whatever they showed.
    finalists = [layers[0], *sorted(layers[1:], key=first.__getitem__, reverse=True)[: _FINALISTS - 1]]
    final = yield from subjob(merits(finalists, trials.prompts), 0.6, 1)
    return max(finalists, key=final.__getitem__), size
