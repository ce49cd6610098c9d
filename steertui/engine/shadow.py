"""Put the shadow's reading of a token into the form that the log holds."""

import math

from steertui.engine.lane_group import Step, surprise
from steertui.engine.lanes import STEERED
from steertui.engine.record.events import Reading
from steertui.engine.record.transcript import Reply
from steertui.model.backends.interface import Logprobs
from steertui.model.model import Model
from steertui.scoring import fluency

ALTERNATIVES = 5


def logged_reading(model: Model, reply: Reply, step: Step, stretches: bool = True) -> Reading | None:
    """Without `stretches`, only the last few tokens are checked for a breakdown."""
    if not ((reading := step.reading) and reading.steered):
        return None
    return Reading(
        divergence=round(min(99.0, max(0.0, reading.divergence)), 4),
        surprise=surprise(reading.shadow),
        steered=_likeliest(model, reading.steered),
        shadow=_likeliest(model, reading.shadow),
        along=reading.along,
        breakdown=_breakdown(model, reply, step.index, step.tokens[STEERED], surprise(reading.shadow), stretches),
    )


def _likeliest(model: Model, logprobs: Logprobs) -> tuple[tuple[str, float], ...]:
    return tuple((model.chat.piece(token), round(math.exp(value), 4)) for token, value in logprobs.top)


def _breakdown(
    model: Model, reply: Reply, index: int, token: int, nats: float, stretches: bool
) -> fluency.Breakdown | None:
    if not reply.pushed_by(index):
        return None
    start = max(0, index + 1 - fluency.STRETCH)
    tokens, pieces = [*reply.ids[STEERED][start:index], token], reply.texts[STEERED][start:index]
    surprises = [*(reading.surprise for reading in map(reply.reading, range(start, index)) if reading), nats]
    text = "".join(pieces[1 - fluency.WINDOW :])
    if found := fluency.breakdown(text, tokens[-fluency.WINDOW :], surprises[-fluency.WINDOW :]):
        return found
    # Sampled tokens are surprising even unsteered.
    if index >= fluency.STRETCH and not reply.started.options.temperature and stretches:
        return fluency.stretch_breakdown(tokens, [*pieces, model.chat.piece(token)], surprises)
    return None
