"""Read the shadow: the unsteered row that is fed the steered lane's tokens."""

import math
from collections.abc import Mapping
from contextlib import AbstractContextManager

import numpy as np
import torch
from torch import Tensor

from steertui.directions.direction import Direction
from steertui.engine.events import STEERED, Reading
from steertui.engine.holds import activation, unit
from steertui.engine.loop import Step
from steertui.engine.transcript import Reply
from steertui.evaluate import fluency
from steertui.model.capture import Floats
from steertui.model.layers import visiting
from steertui.model.load import Model

_SHADOW = -1
_ALTERNATIVES = 5


class Shadow:
    def __init__(self, model: Model, reply: Reply) -> None:
        self._model = model
        self._reply = reply
        self._directions: Mapping[str, Direction] = {}
        self._hidden: dict[int, Tensor] = {}

    def listening(self, directions: Mapping[str, Direction]) -> AbstractContextManager[None]:
        """Keep the shadow's activations at these directions' layers, for a forward pass."""
        self._directions = directions

        def keep(number: int, hidden: Tensor) -> None:
            self._hidden[number] = hidden[_SHADOW, -1].to(torch.float32, copy=True)

        return visiting(self._model.layers, {direction.layer for direction in directions.values()}, keep)

    def read(self, step: Step) -> Reading | None:
        if STEERED not in step.tokens:
            return None
        token = step.tokens[STEERED]
        both = step.logits[STEERED :: len(step.logits) - 1].log_softmax(1)
        (steered, shadow), top = both, both.topk(_ALTERNATIVES)
        divergence = (steered.exp() * (steered - shadow)).nansum()
        hidden = self._hidden if step.index else {}
        # In one piece, since each read from a GPU waits for it.
        parts = [shadow[token], divergence, top.values, top.indices, *(it.to(both.device) for it in hidden.values())]
        numbers = torch.cat([it.flatten() for it in parts]).cpu().numpy()
        (own, kl), logs, tokens, rest = np.split(numbers, np.cumsum([2, 2 * _ALTERNATIVES, 2 * _ALTERNATIVES]))
        if np.isnan(own):
            return None
        surprise = round(min(99.0, -float(own)), 3)
        by_layer = dict(zip(hidden, rest.reshape(-1, self._model.width), strict=True))
        likeliest = tuple(
            (self._model.chat.piece(int(it)), round(math.exp(log), 4)) for it, log in zip(tokens, logs, strict=True)
        )
        return Reading(
            divergence=round(min(99.0, max(0.0, float(kl))), 4),
            surprise=surprise,
            steered=likeliest[:_ALTERNATIVES],
            shadow=likeliest[_ALTERNATIVES:],
            along={name: _along(it, by_layer[it.layer]) for name, it in self._directions.items()} if step.index else {},
            breakdown=self._breakdown(step.index, token, surprise),
        )

    def _breakdown(self, index: int, token: int, surprise: float) -> fluency.Breakdown | None:
        reply = self._reply
        if not reply.pushed_by(index):
            return None
        start = max(0, index + 1 - fluency.WINDOW)
        surprises = [it.surprise for it in map(reply.reading, range(start, index)) if it]
        text = "".join(reply.texts[STEERED][start:index])
        return fluency.breakdown(text, [*reply.ids[STEERED][start:index], token], [*surprises, surprise])


def _along(direction: Direction, hidden: Floats) -> float:
    if feature := direction.feature:
        return round(float(activation(feature, hidden[None])[0][0]) / feature.unit, 3)
    return round((float(hidden @ unit(direction)) - direction.midpoint) / direction.class_gap, 3)
