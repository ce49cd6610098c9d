"""Turn a concept's two sides into tokens, and mark those of each example that are read."""

import os
from collections.abc import Sequence

from steertui.common.errors import UserError
from steertui.common.jobs import Job
from steertui.concepts.concept import Concept, Context, SystemPrompts, Tokens
from steertui.engine.options import Options
from steertui.model.activations import Example
from steertui.model.chat.chat_format import ChatFormat
from steertui.model.model import Model
from steertui.trials.runner import Runner
from steertui.trials.trial import Trial

_REPLY_TOKENS = 32
Sides = tuple[list[Example], list[Example]]
Texts = tuple[list[str], list[str]]


def examples_of(model: Model, concept: Concept) -> Job[tuple[Sides, Texts]]:
    """Return the positive and the negative examples, and their texts."""
    if concept.system:
        sides, texts = yield from _generated(model, concept.system)
    else:
        sides, texts = _given(model.chat, concept), concept.sides()
    for side in sides:
        for number, example in enumerate(side, 1):
            if not example.span:
                raise UserError(f"Example {number} of {concept.name} has no token for this model.")
            if (length := len(example.context) + len(example.span)) > model.context:
                raise UserError(
                    f"Example {number} of {concept.name} is {length:,} tokens long, and the model reads "
                    f"{model.context:,} at most. Shorten it."
                )
    return _narrowed(sides, concept.tokens, whole=concept.prompts is not None), texts


def text_example(chat: ChatFormat, text: str) -> Example:
    """Read a text at its own tokens, after a start token unless it begins with one."""
    ids, start = chat.encode(text), chat.start_token()
    return Example(start, ids[1:] if ids[:1] == start and len(ids) > 1 else ids)


def _context_tokens(chat: ChatFormat, context: Context) -> tuple[int, ...]:
    return chat.prompt(context.prompt, context.system, context.history)


def _given(chat: ChatFormat, concept: Concept) -> Sides:
    if texts := concept.texts:
        return [text_example(chat, text) for text in texts.positive], [
            text_example(chat, text) for text in texts.negative
        ]
    if sets := concept.prompts:

        def ending(text: str) -> Example:
            ids = chat.prompt(text)
            if len(ids) == 1:  # The first token is never averaged, and without a template it may be the only one.
                ids = (*chat.start_token(), *ids)
            cut = max(1, len(ids) - sets.last_tokens)
            return Example(ids[:cut], ids[cut:])

        return [ending(text) for text in sets.positive], [ending(text) for text in sets.negative]
    sides: Sides = [], []
    for pair in concept.pairs or ():
        prompt = _context_tokens(chat, pair)
        other = _context_tokens(chat, pair.negative_context) if pair.negative_context else prompt
        sides[0].append(Example(prompt, chat.reply(pair.positive)))
        sides[1].append(Example(other, chat.reply(pair.negative)))
    return sides


def _narrowed(sides: Sides, tokens: Tokens, whole: bool) -> Sides:
    """Keep only the token that is to be read of each example. With `whole`, the sides differ before their spans."""
    if tokens == "mean":
        return sides
    if tokens == "last":
        positive, negative = ([_at(example, len(example.span) - 1) for example in side] for side in sides)
        return positive, negative
    pairs: Sequence[Sequence[Example]] = list(zip(*sides, strict=True))
    if whole:
        pairs = [[Example(one.context[:1], one.context[1:] + one.span) for one in pair] for pair in pairs]
    shared = [len(os.path.commonprefix([example.span for example in pair])) for pair in pairs]
    # A side that is only the start of the other has no such token, and gives its last.
    positive, negative = (
        [_at(pair[side], min(count, len(pair[side].span) - 1)) for pair, count in zip(pairs, shared, strict=True)]
        for side in range(2)
    )
    return positive, negative


def _at(example: Example, index: int) -> Example:
    return Example(example.context + example.span[:index], example.span[index : index + 1])


def _generated(model: Model, system: SystemPrompts) -> Job[tuple[Sides, Texts]]:
    """Have the model answer each question under both system prompts. Positive and negative prompts alternate."""
    trials = [Trial(question, system=side) for question, *sides in system.cases() for side in sides]
    prompts = [model.chat.prompt(trial.prompt, trial.system) for trial in trials]
    if max(map(len, prompts)) + _REPLY_TOKENS > model.context:
        raise UserError(f"A system prompt and question are longer than the model's {model.context:,} tokens.")
    replies = yield from Runner(model, Options(max_tokens=_REPLY_TOKENS)).samples(trials)
    texts = [reply.answer for reply in replies]
    kept = [at for at in range(0, len(prompts), 2) if texts[at].strip() and texts[at + 1].strip()]
    if len(kept) < min(2, len(prompts) // 2):
        raise UserError("The model wrote almost nothing under these system prompts. Reword them, or give pairs.")
    positive = [Example(prompts[at], replies[at].tokens) for at in kept]
    negative = [Example(prompts[at + 1], replies[at + 1].tokens) for at in kept]
    return (positive, negative), ([texts[at] for at in kept], [texts[at + 1] for at in kept])
