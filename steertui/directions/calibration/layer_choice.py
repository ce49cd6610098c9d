"""Pick the layer at which a direction moves fluent replies the most."""

from statistics import fmean

import numpy as np

from steertui.common.jobs import Job, subjob
from steertui.directions.calibration.trial_replies import LADDER, START, Search
from steertui.directions.concept import Concept
from steertui.directions.trial import Trial

DEPTHS = (0.25, 0.4, 0.52, 0.64, 0.75, 0.85)
_SCOUT_PROMPTS = 3
_FINALISTS = 3


def choose_layer(search: Search, layer_count: int, concept: Concept) -> Job[int]:
    provisional = concept.first_layer(layer_count)

    def leaning(layer: int) -> float:
        return 1.0 if concept.depth is None else float(np.exp(-abs(layer - provisional) / layer_count))

    # The layers nearest to the provisional one come first, since ties go to the earlier one.
    layers = sorted({int(layer_count * depth) for depth in DEPTHS}, key=lambda layer: (abs(layer - provisional), layer))
    scouts = search.prompts[:_SCOUT_PROMPTS]
    sign = 1
    yield from subjob(search.attempt([(layer, START) for layer in layers], scouts), 0, 0.3)
    if fmean(search.score(Trial(prompt)) for prompt in scouts) > 0.75:  # Little room is left above.
        sign = -1
        yield from subjob(search.attempt([(layer, -START) for layer in layers], scouts), 0.3, 0.4)

    def merit(layer: int) -> float:
        fluent, broken = search.bracket(layer, sign)
        rungs = max(0, fluent), min(broken, len(LADDER) - 1)
        return leaning(layer) * max(search.effect(layer, sign * LADDER[rung]) for rung in rungs)

    cells = [cell for layer in layers for cell in search.next_cell(layer, sign)]
    yield from subjob(search.attempt(cells, scouts), 0.4, 0.7)
    # Three prompts are few, so the provisional layer is a finalist whatever they showed.
    finalists = [layers[0], *sorted(layers[1:], key=merit, reverse=True)[: _FINALISTS - 1]]
    cells = [cell for layer in finalists for cell in search.next_cell(layer, sign)]
    yield from subjob(search.attempt(cells, search.prompts), 0.7, 1)
    return max(finalists, key=lambda layer: leaning(layer) * search.effect(layer, search.end(layer, sign)))
