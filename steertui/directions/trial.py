"""One reply to write under one direction, as calibration, tuning and confirmation ask for it."""

import numpy as np
from msgspec import Struct

from steertui.directions.stored_direction import LayerVectors
from steertui.steering.pushes import Push, random_unit


class Trial(Struct, frozen=True, omit_defaults=True):
    """At strength 0 it is the plain reply. With a seed, the push is a random one of the same size."""

    prompt: str
    layer: int = 0
    strength: float = 0.0
    seed: int | None = None

    def push(self, name: str, built: LayerVectors) -> Push:
        if not self.strength:
            return {}
        random = None if self.seed is None else random_unit(name, self.seed, built.vectors.shape[1])
        return {
            layer: np.float32(self.strength)
            * built.class_gap[layer]
            * (built.vectors[layer] if random is None else random)
            for layer in built.span or (self.layer,)
        }
