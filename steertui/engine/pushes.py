"""From a steering state to the vectors that each lane gets."""

import zlib
from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import TypeAlias

import numpy as np

from steertui.directions.direction import Direction
from steertui.engine.state import SteeringState
from steertui.model.capture import Floats

Push: TypeAlias = Mapping[int, Floats]
"""What one row gets: a vector [width] by layer."""


def unit(direction: Direction) -> Floats:
    return np.frombuffer(direction.vector, dtype="<f4")


def steered(state: SteeringState) -> Push:
    return _sum(state, {name: unit(state.directions[name]) for name in state.strengths()})


def control(state: SteeringState, seed: int) -> Push:
    """Each direction swapped for a random one. Each layer's sum is as long as the steered lane's."""
    real = steered(state)
    width = len(next(iter(real.values()), ()))
    random = _sum(state, {name: random_unit(name, seed, width) for name in state.strengths()})
    return {
        layer: vector * np.float32(np.linalg.norm(real[layer]) / np.linalg.norm(vector))
        for layer, vector in random.items()
    }


@lru_cache(maxsize=256)
def random_unit(name: str, seed: int, width: int) -> Floats:
    # NumPy promises never to change RandomState's stream, so a logged seed gives this vector for good.
    vector = np.random.RandomState([seed, zlib.crc32(name.encode())]).standard_normal(width)
    return (vector / np.linalg.norm(vector)).astype(np.float32)


def stacked(pushes: Sequence[Push]) -> dict[int, Floats]:
    """By layer, a matrix [rows, width] with zeros for the rows that get nothing there."""
    blank = {layer: np.zeros_like(vector) for push in pushes for layer, vector in push.items()}
    return {layer: np.stack([push.get(layer, zeros) for push in pushes]) for layer, zeros in blank.items()}


def _sum(state: SteeringState, units: Mapping[str, Floats]) -> Push:
    total: dict[int, Floats] = {}
    for name, strength in state.strengths().items():
        direction = state.directions[name]
        vector = np.float32(strength * direction.class_gap) * units[name]
        if np.linalg.norm(vector) > 0:
            total[direction.layer] = total.get(direction.layer, np.float32(0)) + vector
    return total
