"""Pushes that depend on the layer's output: clamping and ablating, and the control that matches them."""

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
    """By position: the activation before any top-k cut, and what the SAE scales its output by."""
    scaled, scale = sae.scaled(hidden, feature.scaling)
    before = _dot(scaled, np.frombuffer(feature.encoder, "<f4")[None])[:, 0] + np.float32(feature.bias)
    return before * (before > feature.threshold), scale


@dataclass(frozen=True)
class Fader:
    """At one of its layers."""

    direction: Direction
    part: Part
    setting: Setting

    @property
    def target(self) -> float:
        return 0.0 if self.setting.mode == "ablate" else self.part.midpoint + self.setting.value * self.part.class_gap


class Clamp:
    """All the faders of a layer at which at least one clamps or ablates.

    Features are read from the layer's own output. Directions are held last, and together, so each ends at its
    target whatever the others add.
    """

    def __init__(self, faders: Sequence[Fader]) -> None:
        self._faders = faders
        # These are fetched now, since a forward pass must not wait for a file or a download.
        self._saes = {
            number: layouts.of(feature)
            for number, fader in enumerate(faders)
            if (feature := fader.direction.feature) and feature.top and fader.setting.mode != "add"
        }
        self.units = np.stack([unit(it.part) for it in faders])  # [faders, width]
        self.amounts = np.zeros((1, len(faders)), np.float32)
        """[positions, faders]: how far the last push went along each."""

    def push(self, hidden: Floats) -> Floats:
        """Both are [positions, width]."""
        amounts = self.amounts = np.zeros((len(hidden), len(self._faders)), np.float32)
        held = []
        for number, fader in enumerate(self._faders):
            if fader.setting.mode == "add":
                amounts[:, number] = fader.setting.value * fader.part.class_gap
            elif feature := fader.direction.feature:
                now, scale = activation(feature, hidden)
                if feature.top:
                    now = now * (self._saes[number].encode(hidden)[:, feature.index] > 0)
                amounts[:, number] = (fader.target - now * fader.part.class_gap / feature.unit) * scale / feature.scale
            else:
                held.append(number)
        if held:
            units, targets = self.units[held], np.array([self._faders[it].target for it in held], np.float32)
            short = targets - _dot(hidden + _dot(amounts, self.units.T), units)
            amounts[:, held] = _dot(short, np.linalg.pinv(_dot(units, units), rcond=1e-4, hermitian=True))
        return _dot(amounts, self.units.T)


@dataclass(frozen=True)
class MatchedControl:
    """At each token, a random push as long as the one that a hold has just made."""

    hold: Clamp
    randoms: Floats  # [faders, width]

    def push(self) -> Floats:
        real, random = (_dot(self.hold.amounts, it.T) for it in (self.hold.units, self.randoms))
        size, length = (np.linalg.norm(it, axis=-1, keepdims=True) for it in (real, random))
        result: Floats = random * (size / np.maximum(length, np.float32(1e-30)))
        return np.nan_to_num(result, posinf=0, neginf=0)  # The steered lane may have overflowed.

    def last(self) -> Floats:
        result: Floats = self.push()[-1]
        return result


def _dot(rows: Floats, others: Floats) -> Floats:
    """`rows @ others.T`, but rounded the same for any number of rows."""
    result: Floats = np.multiply(rows[:, None], others, order="C").sum(-1)
    return result
