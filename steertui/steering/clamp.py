"""Compute the pushes that depend on a layer's output: clamping, ablating, and the control that matches them."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from steertui.model.backends.interface import Floats
from steertui.saes import layouts, sae
from steertui.saes.feature import Feature
from steertui.steering.direction import Direction, Part
from steertui.steering.state import Setting


def unit(direction: Direction | Part) -> Floats:
    return np.frombuffer(direction.vector, dtype="<f4")


def activation(feature: Feature, hidden: Floats) -> tuple[Floats, Floats]:
    """Give, for each position, the activation before any top-k cut and the factor that scales the SAE's output."""
    scaled, scale = sae.scaled(hidden, feature.scaling)
    pre_activation = _dot(scaled, np.frombuffer(feature.encoder, "<f4")[None])[:, 0] + np.float32(feature.bias)
    return pre_activation * (pre_activation > feature.threshold), scale


@dataclass(frozen=True)
class Fader:
    """A fader at one of its direction's layers."""

    direction: Direction
    part: Part
    setting: Setting

    @property
    def target(self) -> float:
        return 0.0 if self.setting.mode == "ablate" else self.part.midpoint + self.setting.value * self.part.class_gap


class Clamp:
    """All the faders of a layer at which at least one clamps or ablates.

    Features are read from the layer's own output. Directions are clamped last, and together, so each ends at its
    target whatever the others add.
    """

    def __init__(self, faders: Sequence[Fader]) -> None:
        self._faders = faders
        # These are fetched now, since a forward pass must not wait for a file or a download.
        self._saes = {
            number: layouts.sae_of(feature)
            for number, fader in enumerate(faders)
            if (feature := fader.direction.feature) and feature.top and fader.setting.mode != "add"
        }
        self.units = np.stack([unit(fader.part) for fader in faders])  # [faders, hidden size]
        self.amounts = np.zeros((1, len(faders)), np.float32)
        """How far the last push went along each fader's direction, as [positions, faders]."""

    def push(self, hidden: Floats) -> Floats:
        """Give what to add to the layer's output. Both are [positions, hidden size]."""
        amounts = self.amounts = np.zeros((len(hidden), len(self._faders)), np.float32)
        clamped = []
        for number, fader in enumerate(self._faders):
            if fader.setting.mode == "add":
                amounts[:, number] = fader.setting.value * fader.part.class_gap
            elif feature := fader.direction.feature:
                level, scale = activation(feature, hidden)
                if feature.top:
                    level = level * (self._saes[number].encode(hidden)[:, feature.index] > 0)
                current = level * fader.part.class_gap / feature.unit
                amounts[:, number] = (fader.target - current) * scale / feature.scale
            else:
                clamped.append(number)
        if clamped:
            units = self.units[clamped]
            targets = np.array([self._faders[number].target for number in clamped], np.float32)
            shortfall = targets - _dot(hidden + _dot(amounts, self.units.T), units)
            amounts[:, clamped] = _dot(shortfall, np.linalg.pinv(_dot(units, units), rcond=1e-4, hermitian=True))
        return _dot(amounts, self.units.T)


@dataclass(frozen=True)
class MatchedControl:
    """At each token, a random push as long as the one that a clamp has just made."""

    clamp: Clamp
    randoms: Floats  # [faders, hidden size]

    def push(self) -> Floats:
        real, random = (_dot(self.clamp.amounts, units.T) for units in (self.clamp.units, self.randoms))
        real_norm, random_norm = (np.linalg.norm(push, axis=-1, keepdims=True) for push in (real, random))
        result: Floats = random * (real_norm / np.maximum(random_norm, np.float32(1e-30)))
        return np.nan_to_num(result, posinf=0, neginf=0)  # The steered lane may have overflowed.

    def last(self) -> Floats:
        result: Floats = self.push()[-1]
        return result


def _dot(rows: Floats, others: Floats) -> Floats:
    """Compute `rows @ others.T`, rounded the same way for any number of rows."""
    result: Floats = np.multiply(rows[:, None], others, order="C").sum(-1)
    return result
