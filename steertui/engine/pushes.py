"""From a steering state to the vectors that each lane gets."""

import zlib
from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import TypeAlias

import numpy as np

from steertui.engine.holds import Echo, Fader, Hold, unit
from steertui.engine.state import SteeringState
from steertui.model.capture import Floats

Push: TypeAlias = Mapping[int, Floats | Hold | Echo]
"""What one row gets, by layer: a vector [width], or one that is worked out at each token."""


def steered(state: SteeringState) -> Push:
    return {
        layer: _sum(faders, [unit(it.part) for it in faders]) if _only_add(faders) else Hold(faders)
        for layer, faders in _by_layer(state).items()
    }


def control(state: SteeringState, seed: int, real: Push | None = None) -> Push:
    """Each direction swapped for a random one. Each layer's sum is as long as that of `real`, the steered lane's."""
    real = steered(state) if real is None else real
    push: dict[int, Floats | Echo] = {}
    for layer, faders in _by_layer(state).items():
        randoms = [random_unit(it.direction.name, seed, len(unit(it.part))) for it in faders]
        if isinstance(model := real[layer], np.ndarray):
            vector = _sum(faders, randoms)
            push[layer] = vector * np.float32(np.linalg.norm(model) / np.linalg.norm(vector))
        elif isinstance(model, Hold):
            push[layer] = Echo(model, np.stack(randoms))
    return push


def frozen(push: Push) -> Push:
    """A control's push as it last was, for when the lane that it echoes has ended."""
    return {layer: it.last() if isinstance(it, Echo) else it for layer, it in push.items()}


@lru_cache(maxsize=256)
def random_unit(name: str, seed: int, width: int) -> Floats:
    # NumPy promises never to change RandomState's stream, so a logged seed gives this vector for good.
    vector = np.random.RandomState([seed, zlib.crc32(name.encode())]).standard_normal(width)
    return (vector / np.linalg.norm(vector)).astype(np.float32)


def _by_layer(state: SteeringState) -> dict[int, list[Fader]]:
    faders: dict[int, list[Fader]] = {}
    for name, setting in state.active().items():
        for part in state.directions[name].parts():
            if setting.mode != "add" or np.linalg.norm(np.float32(setting.value * part.class_gap) * unit(part)) > 0:
                faders.setdefault(part.layer, []).append(Fader(state.directions[name], part, setting))
    return faders


def _only_add(faders: Sequence[Fader]) -> bool:
    return all(it.setting.mode == "add" for it in faders)


def _sum(faders: Sequence[Fader], units: Sequence[Floats]) -> Floats:
    total = np.zeros_like(units[0])
    for fader, vector in zip(faders, units, strict=True):
        total = total + np.float32(fader.setting.value * fader.part.class_gap) * vector
    return total
