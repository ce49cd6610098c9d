"""One reply to generate under one direction, as calibration, tuning and confirmation ask for it."""

from collections.abc import Sequence

import numpy as np
from msgspec import Struct

from steertui.directions.stored_direction import LayerVectors
from steertui.steering.pushes import Push, random_unit


class Trial(Struct, frozen=True, omit_defaults=True):
    """At strength 0 a trial gives the plain reply. With a seed, its push is a random one of the same size."""

    prompt: str
    layer: int = 0
    strength: float = 0.0
    seed: int | None = None

    def push(self, name: str, by_layer: LayerVectors) -> Push:
        if not self.strength:
            return {}
        random = None if self.seed is None else random_unit(name, self.seed, by_layer.vectors.shape[1])
        push = {}
        for layer in by_layer.span or (self.layer,):
            unit = by_layer.vectors[layer] if random is None else random
            push[layer] = np.float32(self.strength) * by_layer.class_gap[layer] * unit
        return push


def lane_trials(prompts: Sequence[str], layer: int, strength: float, first_seed: int) -> list[list[Trial]]:
    """Give the trials of the steered, control and plain lanes. Each prompt's control has a seed of its own."""
    steered = [Trial(prompt, layer, strength) for prompt in prompts]
    control = [Trial(prompt, layer, strength, seed) for seed, prompt in enumerate(prompts, first_seed)]
    return [steered, control, [Trial(prompt) for prompt in prompts]]
