"""Build a concept's direction at every layer: the difference of its two sides' mean activations."""

from collections.abc import Callable, Sequence

import numpy as np

from steertui.common.errors import UserError
from steertui.common.jobs import Job, subjob
from steertui.directions.concept import Concept, SystemPrompts
from steertui.directions.stored_direction import LayerVectors
from steertui.engine import completions
from steertui.engine.options import Options
from steertui.model.activations import Example, capture
from steertui.model.backends.interface import Floats
from steertui.model.model import Model

_REPLY_TOKENS = 32
_FOLDS = 8
_EARLY_PAIRS = 4
_Texts = tuple[list[str], list[str]]


def build(
    model: Model, concept: Concept, on_partial: Callable[[Callable[[], LayerVectors]], None] = lambda so_far: None
) -> Job[LayerVectors]:
    """Once a few pairs are done, each step passes `on_partial` a function that gives the direction of those so far."""
    generation_share = 0.6 if concept.system else 0.0
    if concept.system:
        positive, negative, texts = yield from subjob(_generated_examples(model, concept.system), 0, generation_share)
    else:
        positive, negative = _given_examples(model, concept)
        texts = concept.sides()
    examples = [*positive, *negative]
    for number, example in enumerate(examples):
        if (length := len(example.context) + len(example.span)) > model.context:
            raise UserError(
                f"Example {number % len(positive) + 1} of {concept.name} is {length:,} tokens long, and the "
                f"model reads {model.context:,} at most. Shorten it."
            )

    means: dict[int, Floats] = {}

    def direction_of(positives: Sequence[int], negatives: Sequence[int]) -> LayerVectors:
        sides = [np.stack([means[index] for index in side]) for side in (positives, negatives)]
        return summarise(concept.name, sides[0], sides[1], texts)

    def whole_pairs() -> list[int]:
        return [index for index in range(len(positive)) if index in means and index + len(positive) in means]

    for finished in capture(model, examples, model.chunk):
        means |= finished
        if concept.pairs and len(whole_pairs()) >= _EARLY_PAIRS and len(means) < len(examples):
            on_partial(lambda: direction_of(whole_pairs(), [index + len(positive) for index in whole_pairs()]))
        yield generation_share + (1 - generation_share) * len(means) / len(examples)
    return direction_of(range(len(positive)), range(len(positive), len(examples)))


def summarise(name: str, positive: Floats, negative: Floats, texts: _Texts) -> LayerVectors:
    """Give the direction and its statistics at each layer, from activations shaped [examples, layers, hidden size]."""
    if not (np.isfinite(positive).all() and np.isfinite(negative).all()):
        raise UserError(f"The model overflowed while reading {name}. Try --dtype float32.")
    difference = positive.mean(0) - negative.mean(0)
    class_gap = np.linalg.norm(difference, axis=-1)
    if (class_gap <= 1e-5 * np.linalg.norm(positive.mean(0), axis=-1)).any():
        raise UserError(f"The two sides of {name} are the same to this model. Make them differ.")
    vectors = _unit(difference)
    pairs = min(len(positive), len(negative))
    return LayerVectors(
        vectors=vectors,
        class_gap=class_gap,
        midpoint=((positive.mean(0) + negative.mean(0)) / 2 * vectors).sum(-1),
        agreement=(_unit(positive[:pairs] - negative[:pairs]) * vectors).sum(-1).mean(0),
        d_prime=_d_prime(positive, negative, min(_FOLDS, pairs)),
        positive=tuple(texts[0]),
        negative=tuple(texts[1]),
    )


def _d_prime(positive: Floats, negative: Floats, folds: int) -> Floats:
    """Measure the sides' separation, projecting each fold on the direction that the other folds give."""
    by_side: tuple[list[Floats], list[Floats]] = ([], [])
    for fold in range(folds):
        high, low = (np.delete(side, np.s_[fold::folds], axis=0).mean(0) for side in (positive, negative))
        for projections, side in zip(by_side, (positive, negative), strict=True):
            projections.append(((side[fold::folds] - (high + low) / 2) * _unit(high - low)).sum(-1))
    high, low = map(np.concatenate, by_side)  # [examples, layers]
    spread = np.sqrt((high.var(0, ddof=1) + low.var(0, ddof=1)) / 2)
    result: Floats = (high.mean(0) - low.mean(0)) / np.maximum(spread, 1e-6)
    return result


def _unit(vectors: Floats) -> Floats:
    result: Floats = vectors / np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), 1e-12)
    return result


def _given_examples(model: Model, concept: Concept) -> tuple[list[Example], list[Example]]:
    chat = model.chat
    if sets := concept.prompts:

        def ending(text: str) -> Example:
            ids = chat.prompt(text)
            if len(ids) == 1:  # The first token is never averaged, and without a template it may be the only one.
                ids = (*chat.start_token(), *ids)
            cut = max(1, len(ids) - sets.last_tokens)
            return Example(ids[:cut], ids[cut:])

        return [ending(text) for text in sets.positive], [ending(text) for text in sets.negative]
    pairs = [(chat.prompt(pair.prompt, pair.system), pair) for pair in concept.pairs or ()]
    return (
        [Example(prompt, chat.reply(pair.positive)) for prompt, pair in pairs],
        [Example(prompt, chat.reply(pair.negative)) for prompt, pair in pairs],
    )


def _generated_examples(model: Model, system: SystemPrompts) -> Job[tuple[list[Example], list[Example], _Texts]]:
    """Have the model answer each question under both system prompts. Positive and negative prompts alternate."""
    sides = (system.positive, system.negative)
    prompts = [model.chat.prompt(question, side) for question in system.questions for side in sides]
    if max(map(len, prompts)) + _REPLY_TOKENS > model.context:
        raise UserError(f"A system prompt and question are longer than the model's {model.context:,} tokens.")
    requests = [completions.CompletionRequest(prompt) for prompt in prompts]
    replies = yield from completions.complete(model, requests, Options(max_tokens=_REPLY_TOKENS))
    kept = [at for at in range(0, len(prompts), 2) if replies[at].text.strip() and replies[at + 1].text.strip()]
    if len(kept) < 2:
        raise UserError("The model wrote almost nothing under these system prompts. Reword them, or give pairs.")
    positive = [Example(prompts[at], replies[at].tokens) for at in kept]
    negative = [Example(prompts[at + 1], replies[at + 1].tokens) for at in kept]
    return positive, negative, ([replies[at].text for at in kept], [replies[at + 1].text for at in kept])
