"""Take a reading from the shadow, which is the unsteered row that is fed the steered lane's tokens."""

import math
from collections.abc import Mapping

import numpy as np

from steertui.engine.decoding.token_loop import Step
from steertui.engine.lanes import STEERED
from steertui.engine.record.events import Reading
from steertui.engine.record.transcript import Reply
from steertui.engine.sampling import likeliest, log_softmax
from steertui.model.backends.interface import Floats
from steertui.model.model import Model
from steertui.scoring import fluency
from steertui.steering import meter
from steertui.steering.direction import Direction

ALTERNATIVES = 5
_SHADOW = -1


@np.errstate(all="ignore")
def take_reading(model: Model, reply: Reply, step: Step, alternatives: int = ALTERNATIVES) -> Reading | None:
    """Give a token's reading, or None in a sweep, after the steered lane has ended, or if the shadow overflowed."""
    if reply.started.sweep or STEERED not in step.tokens:
        return None
    token = step.tokens[STEERED]
    steered, shadow = log_softmax(step.output.logits[[STEERED, _SHADOW]])
    if np.isnan(shadow[token]):
        return None
    surprise = surprise_at(shadow, token)
    divergence = float(np.nansum(np.exp(steered) * (steered - shadow)))
    directions = reply.state_at(step.index - 1).directions
    return Reading(
        divergence=round(min(99.0, max(0.0, divergence)), 4),
        surprise=surprise,
        steered=_likeliest(model, steered, alternatives),
        shadow=_likeliest(model, shadow, alternatives),
        along=levels_at(step, _SHADOW, directions),
        breakdown=_breakdown(model, reply, step.index, token, surprise),
    )


def surprise_at(log_probabilities: Floats, token: int) -> float:
    """Give a token's surprise in nats. It is 99 at most, which also stands for one that has overflowed."""
    return round(min(99.0, -float(log_probabilities[token])), 3)


def levels_at(step: Step, row: int, directions: Mapping[str, Direction]) -> dict[str, float]:
    """Give each meter's reading of the token that a shadow has just taken in."""
    layers = step.output.layers
    return {name: meter.level(direction, layers[direction.layer][row, -1]) for name, direction in directions.items()}


def _likeliest(model: Model, log_probabilities: Floats, count: int) -> tuple[tuple[str, float], ...]:
    top = likeliest(log_probabilities, count)
    return tuple((model.chat.piece(token), round(math.exp(log_probabilities[token]), 4)) for token in top)


def _breakdown(model: Model, reply: Reply, index: int, token: int, surprise: float) -> fluency.Breakdown | None:
    if not reply.pushed_by(index):
        return None
    start = max(0, index + 1 - fluency.STRETCH)
    tokens, pieces = [*reply.ids[STEERED][start:index], token], reply.texts[STEERED][start:index]
    surprises = [*(reading.surprise for reading in map(reply.reading, range(start, index)) if reading), surprise]
    text = "".join(pieces[1 - fluency.WINDOW :])
    if found := fluency.breakdown(text, tokens[-fluency.WINDOW :], surprises[-fluency.WINDOW :]):
        return found
    # Sampled tokens are surprising even unsteered. Logs of formats 1 and 2, which name no version, had no such check.
    if index >= fluency.STRETCH and not reply.started.options.temperature and reply.started.steertui:
        return fluency.stretch_breakdown(tokens, [*pieces, model.chat.piece(token)], surprises)
    return None
