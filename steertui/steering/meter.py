"""Read how far a layer's output lies along a direction."""

import numpy as np

from steertui.model.backends.interface import Floats
from steertui.saes import sae
from steertui.saes.feature import Feature
from steertui.steering.direction import Direction, Part


def unit(direction: Direction | Part) -> Floats:
    return np.frombuffer(direction.vector, dtype="<f4")


def level(direction: Direction, hidden: Floats) -> float:
    """Measure one output of the direction's layer, in class gaps from the midpoint."""
    if feature := direction.feature:
        return round(float(activation(feature, hidden[None])[0][0]) / feature.unit, 3)
    return round((float(hidden @ unit(direction)) - direction.midpoint) / direction.class_gap, 3)


def activation(feature: Feature, hidden: Floats) -> tuple[Floats, Floats]:
    """Compute each position's activation before any top-k, and the factor that scales the SAE's output there."""
    scaled, scale = sae.scaled(hidden, feature.scaling)
    pre_activation = dot(scaled, np.frombuffer(feature.encoder, "<f4")[None])[:, 0] + np.float32(feature.bias)
    return pre_activation * (pre_activation > feature.threshold), scale


def dot(rows: Floats, others: Floats) -> Floats:
    """Compute `rows @ others.T`, rounded the same way for any number of rows."""
    result: Floats = np.multiply(rows[:, None], others, order="C").sum(-1)
    return result
