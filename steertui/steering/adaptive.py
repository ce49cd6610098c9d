"""Compute the pushes that depend on a layer's output, and the controls that match them."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from steertui.model.backends.interface import Floats
from steertui.saes import layouts
from steertui.steering.direction import Direction, Part
from steertui.steering.meter import activation, dot, unit
from steertui.steering.state import Setting


@dataclass(frozen=True)
class FaderAtLayer:
    direction: Direction
    part: Part
    setting: Setting

    def target(self, projection: Floats) -> Floats:
        target = self.setting.definition.target
        assert target
        return np.asarray(target(projection, self.setting.value, self.part), np.float32)


class AdaptivePush:
    """All the faders of a layer at which at least one has a target.

    Features are read from the layer's own output. Directions reach their targets last, and together, so each ends there
    whatever the others add.
    """

    def __init__(self, faders: Sequence[FaderAtLayer]) -> None:
        self._faders = faders
        # These are fetched now, since a forward pass must not wait for a file or a download.
        self._saes = {
            number: layouts.sae_of(feature)
            for number, fader in enumerate(faders)
            if (feature := fader.direction.feature) and feature.top and not fader.setting.adds
        }
        self.units = np.stack([unit(fader.part) for fader in faders])  # [faders, hidden size]

    def amounts(self, hidden: Floats) -> Floats:
        """Find how far to go along each fader's direction: from [positions, hidden size] to [positions, faders]."""
        amounts = np.zeros((len(hidden), len(self._faders)), np.float32)
        joint = []
        for number, fader in enumerate(self._faders):
            if fader.setting.adds:
                amounts[:, number] = fader.setting.value * fader.part.class_gap
            elif feature := fader.direction.feature:
                level, scale = activation(feature, hidden)
                if feature.top:
                    level = level * (self._saes[number].encode(hidden)[:, feature.index] > 0)
                current = level * fader.part.class_gap / feature.unit
                amounts[:, number] = (fader.target(current) - current) * scale / feature.scale
            else:
                joint.append(number)
        if joint:
            units = self.units[joint]
            projections = zip(joint, dot(hidden + self.added(amounts), units).T, strict=True)
            shortfall = np.stack([self._faders[number].target(along) - along for number, along in projections], 1)
            amounts[:, joint] = dot(shortfall, np.linalg.pinv(dot(units, units), rcond=1e-4, hermitian=True))
        return amounts

    def added(self, amounts: Floats) -> Floats:
        return dot(amounts, self.units.T)


@dataclass
class MatchedControl:
    """At each token, a random push as long as the one that `matched` makes in its own row of the batch."""

    matched: AdaptivePush
    randoms: Floats  # [faders, hidden size]
    last: Floats
    """What it added at the latest position."""

    def added(self, amounts: Floats) -> Floats:
        real, random = self.matched.added(amounts), dot(amounts, self.randoms.T)
        real_norm, random_norm = (np.linalg.norm(push, axis=-1, keepdims=True) for push in (real, random))
        result: Floats = random * (real_norm / np.maximum(random_norm, np.float32(1e-30)))
        result = np.nan_to_num(result, posinf=0, neginf=0)  # The steered lane may have overflowed.
        self.last = result[-1]
        return result
