"""Read the shadow: the unsteered row that is fed the steered lane's tokens."""

from collections.abc import Mapping
from contextlib import AbstractContextManager

from torch import Tensor

from steertui.directions.direction import Direction
from steertui.engine.events import STEERED, Reading
from steertui.engine.loop import Step
from steertui.engine.pushes import unit
from steertui.engine.transcript import Reply
from steertui.evaluate import fluency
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
            self._hidden[number] = hidden[_SHADOW, -1].float().clone()

        return visiting(self._model.layers, {direction.layer for direction in directions.values()}, keep)

    def read(self, step: Step) -> Reading | None:
        steered, shadow = step.logits[[STEERED, _SHADOW]].log_softmax(1)
        if STEERED not in step.tokens or shadow.isnan().any():
            return None
        token = step.tokens[STEERED]
        surprise = round(min(99.0, -float(shadow[token])), 3)
        divergence = float((steered.exp() * (steered - shadow)).nansum().clamp(0, 99))
        return Reading(
            divergence=round(divergence, 4),
            surprise=surprise,
            steered=self._likeliest(steered),
            shadow=self._likeliest(shadow),
            along={name: self._along(it) for name, it in self._directions.items()} if step.index else {},
            breakdown=self._breakdown(step.index, token, surprise),
        )

    def _likeliest(self, log_probabilities: Tensor) -> tuple[tuple[str, float], ...]:
        top = log_probabilities.topk(_ALTERNATIVES)
        pairs = zip(top.indices.tolist(), top.values.exp().tolist(), strict=True)
        return tuple((self._model.chat.piece(token), round(chance, 4)) for token, chance in pairs)

    def _along(self, direction: Direction) -> float:
        projection = float(self._hidden[direction.layer].cpu().numpy() @ unit(direction))
        return round((projection - direction.midpoint) / direction.class_gap, 3)

    def _breakdown(self, index: int, token: int, surprise: float) -> fluency.Breakdown | None:
        reply = self._reply
        if not reply.used():
            return None
        start = max(0, index + 1 - fluency.WINDOW)
        surprises = [it.surprise for it in map(reply.reading, range(start, index)) if it]
        text = "".join(reply.texts[STEERED][start:])
        return fluency.breakdown(text, [*reply.ids[STEERED][start:], token], [*surprises, surprise])
