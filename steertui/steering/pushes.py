"""Turn a steering state into the vectors that each lane gets."""

import zlib
from collections.abc import Mapping, Sequence
from functools import lru_cache, partial
from typing import TypeAlias

import numpy as np

from steertui.model.backends.interface import Floats, LayerPush
from steertui.steering.adaptive import AdaptivePush, FaderAtLayer, MatchedControl
from steertui.steering.meter import unit
from steertui.steering.state import SteeringState

_RowPush: TypeAlias = Floats | AdaptivePush | MatchedControl
Push: TypeAlias = Mapping[int, _RowPush]
"""What one row gets, by layer: a vector [hidden size], or one that is worked out at each token."""


def steered(state: SteeringState) -> Push:
    return {
        layer: _sum(faders, [unit(fader.part) for fader in faders]) if _only_add(faders) else AdaptivePush(faders)
        for layer, faders in _by_layer(state).items()
    }


def control(state: SteeringState, seed: int, real: Push | None = None) -> Push:
    """Swap each direction for a random one. Each layer's sum is as long as in `real`, the steered lane's push."""
    real = real or steered(state)
    push: dict[int, Floats | MatchedControl] = {}
    for layer, faders in _by_layer(state).items():
        randoms = [random_unit(fader.direction.name, seed, len(unit(fader.part))) for fader in faders]
        if isinstance(matched := real[layer], np.ndarray):
            vector = _sum(faders, randoms)
            push[layer] = vector * np.float32(np.linalg.norm(matched) / np.linalg.norm(vector))
        elif isinstance(matched, AdaptivePush):
            push[layer] = MatchedControl(matched, np.stack(randoms), np.zeros_like(randoms[0]))
    return push


def frozen(push: Push) -> Push:
    """Fix a control's push at its last value, for when the lane that it matches has ended."""
    return {layer: part.last if isinstance(part, MatchedControl) else part for layer, part in push.items()}


@lru_cache(maxsize=256)
def random_unit(name: str, seed: int, hidden_size: int) -> Floats:
    # NumPy promises never to change RandomState's stream, so a logged seed gives this vector for good.
    vector = np.random.RandomState([seed, zlib.crc32(name.encode())]).standard_normal(hidden_size)
    return (vector / np.linalg.norm(vector)).astype(np.float32)


def _by_layer(state: SteeringState) -> dict[int, list[FaderAtLayer]]:
    faders: dict[int, list[FaderAtLayer]] = {}
    for name, setting in state.active().items():
        for part in state.directions[name].parts():
            if not setting.adds and part in state.directions[name].trained:
                continue
            if not setting.adds or np.linalg.norm(np.float32(setting.value * part.class_gap) * unit(part)) > 0:
                faders.setdefault(part.layer, []).append(FaderAtLayer(state.directions[name], part, setting))
    return faders


def _only_add(faders: Sequence[FaderAtLayer]) -> bool:
    return all(fader.setting.adds for fader in faders)


def _sum(faders: Sequence[FaderAtLayer], units: Sequence[Floats]) -> Floats:
    total = np.zeros_like(units[0])
    for fader, vector in zip(faders, units, strict=True):
        total = total + np.float32(fader.setting.value * fader.part.class_gap) * vector
    return total


def for_batch(pushes: Sequence[Sequence[Push]], hidden_size: int) -> dict[int, LayerPush]:
    """Tell a back end what to add at each layer. `pushes` holds each row's push, for each position or once for all."""
    by_layer: dict[int, LayerPush] = {}
    for layer in {layer for rows in pushes for push in rows for layer in push}:
        at_layer = [[push.get(layer) for push in rows] for rows in pushes]
        if any(isinstance(push, AdaptivePush) for rows in at_layer for push in rows):
            by_layer[layer] = partial(_added, at_layer)
        else:  # The pushes don't depend on the layer's output, so zeros of the right shape can stand in for it.
            by_layer[layer] = _added(at_layer, np.zeros((len(at_layer[0]), len(at_layer), hidden_size), np.float32))
    return by_layer


def _added(pushes: Sequence[Sequence[_RowPush | None]], hidden: Floats) -> Floats:
    total = np.zeros_like(hidden)  # [rows, positions, hidden size]
    for position, rows in enumerate(pushes):
        at, amounts = slice(None) if len(pushes) == 1 else slice(position, position + 1), {}
        for row, push in enumerate(rows):
            if isinstance(push, AdaptivePush):
                amounts[push] = push.amounts(hidden[row, at])
                total[row, at] = push.added(amounts[push])
        for row, push in enumerate(rows):
            if isinstance(push, MatchedControl):
                total[row, at] = push.added(amounts[push.matched])
            elif isinstance(push, np.ndarray):
                total[row, at] = push
    return total
