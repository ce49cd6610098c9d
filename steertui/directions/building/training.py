"""Train pushes at a few further layers, so that a reply takes up its prompt, turns to the trait, and goes on.

The difference of means shows where a text that has the trait lies. It is a poor guide to what brings the trait into a
text that lacks it, such as the answer to a factual question. Gradient descent finds that.
"""

import re
from collections.abc import Sequence
from itertools import cycle, islice
from typing import TYPE_CHECKING

import numpy as np

from steertui.common import notices
from steertui.common.errors import explain
from steertui.common.jobs import Job, subjob
from steertui.concepts.prompt_sets import TRAINING
from steertui.directions.storage.stored_direction import LayerVectors
from steertui.model.backends.interface import Floats
from steertui.model.model import Model
from steertui.steering.direction import Part
from steertui.trials.runner import plain_replies

if TYPE_CHECKING:
    from steertui.model.gradients import Network

STRENGTH = 0.5
"""The steady strength at which the pushes are trained."""
_DEPTHS = (0.25, 0.375, 0.5, 0.72, 0.82)
_ROWS, _STEPS = 4, 18
_FEWEST_EXAMPLES = 4
_PLAIN_TOKENS = 44
_SENTENCE_END = re.compile(r"(?<=[^\W\d]{2})[.!?](?=\s|$)")
_LONGEST_REPLY = 56
"""In tokens."""


def train(model: Model, name: str, by_layer: LayerVectors, layer: int) -> Job[tuple[Part, ...]]:
    """Return the parts that go with the direction's own push at `layer`, or say why none can be trained here."""
    from steertui.model import gradients

    try:
        return (yield from _train(model, gradients.network_of(model), by_layer, layer))
    except Exception as error:
        if not gradients.rules_out_training(error):
            raise
        notices.show(f"{name} can't be trained here, so it pushes by the difference of means alone. {explain(error)}")
        return ()


def _train(model: Model, network: "Network", by_layer: LayerVectors, layer: int) -> Job[tuple[Part, ...]]:
    # After the last layer nothing is left that could choose the place for the trait.
    layers = sorted({int(model.layer_count * depth) for depth in _DEPTHS} - {layer, model.layer_count - 1})
    if not layers:
        return ()
    prompts = [model.chat.prompt(prompt) for prompt in TRAINING]
    plain = yield from subjob(plain_replies(model, TRAINING, _PLAIN_TOKENS), 0, 0.1)
    batches = []
    for start in range(0, len(prompts), _ROWS):
        batches.append((network.read(prompts[start : start + _ROWS]), plain[start : start + _ROWS]))
        yield 0.1

    # A clause without its start would teach the push to break into a sentence.
    whole = [text for text in by_layer.positive if not text[:1].islower()]
    usable, random = whole if len(whole) >= _FEWEST_EXAMPLES else by_layer.positive, np.random.RandomState(0)
    own_push = {layer: np.float32(STRENGTH) * by_layer.class_gap[layer] * by_layer.vectors[layer]}
    steps = []
    for read, answers in islice(cycle(batches), _STEPS):
        texts = [turning_reply(answer.answer, usable[random.randint(len(usable))]) for answer in answers]
        steps.append((read, [model.chat.reply(text)[:_LONGEST_REPLY] for text in texts]))
    scale = by_layer.class_gap[layers, None] / np.float32(model.hidden_size**0.5)
    pushes = yield from subjob(network.fit_pushes(steps, own_push, layers, scale), 0.1, 1)
    return _as_parts(layers, pushes / np.float32(STRENGTH))


def turning_reply(plain: str, example: str) -> str:
    """Put a positive example after the first sentence of a plain reply.

    Either may have been cut off. Nothing follows such a text, or the push would learn to break off its sentences.
    """
    example = example.strip('"* ').rstrip(",;")
    example = example[:1].upper() + example[1:]
    end = _SENTENCE_END.search(plain)
    first, rest = (plain[: end.end()], plain[end.end() :]) if end else ("", f" {plain}")
    return f"{first} {example}{rest if example.endswith(tuple('.!?')) else ''}".strip()


def _as_parts(layers: Sequence[int], pushes: Floats) -> tuple[Part, ...]:
    lengths = np.linalg.norm(pushes, axis=1)
    units = (pushes / lengths[:, None]).astype("<f4")
    return tuple(Part(layer, float(lengths[at]), 0.0, units[at].tobytes()) for at, layer in enumerate(layers))
