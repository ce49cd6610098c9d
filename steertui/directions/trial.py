"""One reply to generate under one direction, as calibration, tuning and confirmation ask for it."""

from collections.abc import Sequence

import numpy as np
from msgspec import Struct, structs

from steertui.directions.storage.stored_direction import LayerVectors
from steertui.engine.completions import CompletionRequest
from steertui.steering.direction import PROVISIONAL_RANGE, Direction
from steertui.steering.meter import unit
from steertui.steering.pushes import Push, random_unit


class Trial(Struct, frozen=True, omit_defaults=True):
    """At strength 0 a trial gives the plain reply. With a seed, its push is a random one of the same size."""

    prompt: str
    layer: int = 0
    strength: float = 0.0
    seed: int | None = None
    eased: bool = False

    @property
    def matched(self) -> "Trial | None":
        """The eased trial whose shares this one's random push follows. That one must be generated first."""
        return structs.replace(self, seed=None) if self.eased and self.seed is not None else None

    def push(self, name: str, by_layer: LayerVectors) -> Push:
        if not self.strength:
            return {}
        random = None if self.seed is None else random_unit(name, self.seed, by_layer.vectors.shape[1])
        push = {}
        for part in (*map(by_layer.part, by_layer.span or (self.layer,)), *by_layer.trained):
            vector = unit(part) if random is None else random
            push[part.layer] = np.float32(self.strength) * np.float32(part.class_gap) * vector
        return push

    def request(
        self,
        prompt: tuple[int, ...],
        name: str,
        by_layer: LayerVectors,
        baseline: float | None = None,
        shares: tuple[float, ...] = (),
    ) -> CompletionRequest:
        """An eased trial needs its layer's `baseline`, and its control needs the `shares` that it came to."""
        push = self.push(name, by_layer)
        if not self.eased or self.seed is not None:
            return CompletionRequest(prompt, push, shares=shares)
        part = by_layer.part(self.layer)
        meter = Direction(
            name, part.layer, part.class_gap, part.midpoint, PROVISIONAL_RANGE, None, "untested", False, part.vector
        )
        eased = structs.replace(meter, baseline=baseline), self.strength
        return CompletionRequest(prompt, push, shadow=True, eased=eased)


def lane_trials(
    prompts: Sequence[str], layer: int, strength: float, first_seed: int, eased: bool = False
) -> list[list[Trial]]:
    """Give the trials of the steered, control and plain lanes. Each prompt's control has a seed of its own."""
    steered = [Trial(prompt, layer, strength, eased=eased) for prompt in prompts]
    control = [Trial(prompt, layer, strength, seed, eased) for seed, prompt in enumerate(prompts, first_seed)]
    return [steered, control, [Trial(prompt) for prompt in prompts]]
