"""Work out what a direction is like: the tokens that it favours, its likeness to others, and where a text has it."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from steertui.common.errors import UserError
from steertui.common.jobs import Job
from steertui.directions.building.examples import text_example
from steertui.directions.storage.stored_direction import StoredDirection
from steertui.model.activations import each_token
from steertui.model.backends.interface import Floats
from steertui.model.chat.chat_format import TextStream
from steertui.model.model import Model
from steertui.steering import meter
from steertui.steering.direction import Direction

TOKENS = 12


@dataclass(frozen=True)
class Card:
    name: str
    layer: int
    promotes: tuple[tuple[str, float], ...]
    suppresses: tuple[tuple[str, float], ...]
    """Tokens with their logits, as the model's output layer reads the direction."""
    cosines: Mapping[str, float]
    """The other faders' vectors at this one's layer, the most alike first."""
    curves: Mapping[str, Sequence[float]]
    """The statistics by layer. An imported vector has none."""
    text: tuple[tuple[str, float], ...] = ()
    """The pieces of a text, each with the meter's reading."""


def card(model: Model, stored: StoredDirection, others: Iterable[StoredDirection], text: str = "") -> Job[Card]:
    direction = stored.direction()
    vector = stored.by_layer.vectors[direction.layer]
    logits = _output_logits(model, vector)
    order = np.argsort(-logits[: len(model.chat.tokenizer)], kind="stable").tolist()
    promotes, suppresses = (
        tuple((model.chat.piece(token), round(float(logits[token]), 2)) for token in end[:TOKENS])
        for end in (order, order[::-1])
    )
    cosines = {}
    for other in others:
        if other.provenance.name != direction.name and other.by_layer.class_gap[direction.layer]:
            cosines[other.provenance.name] = round(float(other.by_layer.vectors[direction.layer] @ vector), 4)
    by_likeness = dict(sorted(cosines.items(), key=lambda entry: -abs(entry[1])))
    pieces = (yield from _meter_on(model, direction, text)) if text else ()
    return Card(direction.name, direction.layer, promotes, suppresses, by_likeness, stored.curves(), pieces)


def _output_logits(model: Model, vector: Floats) -> Floats:
    """Read a vector with the final norm and the output layer, which is the logit lens.

    A push puts it in the place of the last layer's output. Half the difference from its opposite leaves out any bias.
    """
    both = np.stack([vector, -vector])[:, None]

    def replace(hidden: Floats) -> Floats:
        result: Floats = both * np.linalg.norm(hidden, axis=-1, keepdims=True) - hidden
        return result

    logits = model.backend.batch().forward([model.chat.start_token()] * 2, {model.layer_count - 1: replace}).logits
    result: Floats = (logits[0] - logits[1]) / 2
    return result


def _meter_on(model: Model, direction: Direction, text: str) -> Job[tuple[tuple[str, float], ...]]:
    try:
        text.encode()
    except UnicodeEncodeError:
        raise UserError("The text is not valid Unicode.") from None
    example = text_example(model.chat, text)
    hidden = yield from each_token(model, (*example.context, *example.span), [direction.layer])
    levels = (meter.level(direction, output) for output in hidden[0, len(example.context) :])
    pieces = zip(map(TextStream(model.chat).add, example.span), levels, strict=True)
    return tuple((piece, level) for piece, level in pieces if piece)
