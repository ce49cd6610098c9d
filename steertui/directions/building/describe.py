"""Make a concept from one sentence: the model writes the examples, and those that show the trait are kept."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import cycle

import numpy as np

from steertui.common.errors import UserError
from steertui.common.jobs import Job, subjob
from steertui.concepts import concept_files
from steertui.concepts.concept import Concept
from steertui.concepts.prompt_sets import BUILDING
from steertui.directions.storage.new_concept import Description, unused_name
from steertui.inputs.yaml_file import dump
from steertui.model.model import Model
from steertui.model.sources.catalog import short_name
from steertui.scoring import judge, meaning
from steertui.scoring.encoder import Encoder, load_encoder
from steertui.trials.runner import plain_replies

_TEMPLATES = (
    'Play a character with this trait: {trait}. Show the trait in every sentence. Reply in character to: "{question}"',
    'Your character: {trait}. Someone says "{question}" Reply in character, and make that trait obvious at once.',
    "Be this: {trait}. Start with the trait, and exaggerate it in every sentence. {question}",
)
"""The ways of asking. A later one is tried only while too few examples have the trait."""
_NO_TRAIT = "calm, ordinary and helpful"
_OTHER_TRAITS = [
    trait
    for other in ("loves chess", "obsessed with clocks", "fond of hats", "fascinated by maps", "keen on cycling")
    for trait in (_NO_TRAIT, other)
]
"""Without an opposite, the negative side plays these, so that playing a character is no part of the direction."""
_REPLY_TOKENS = 36
_ENOUGH_PAIRS, _FEWEST_PAIRS = 8, 4
_MARGIN = 0.1
"""How much nearer to the description a positive example must be than its negative one, as a cosine."""
_MAX_POLE_CHARACTERS = 10

_STRENGTH = 2.5
_LONG_SENTENCE, _SHORT_CLAUSE = 12, 4
"""In words."""


@dataclass(frozen=True)
class _Pair:
    prompt: str
    positive: str
    negative: str
    other_trait: str
    """What the model played for the negative side."""


def describe(model: Model, description: Description) -> Job[tuple[Concept, bytes]]:
    """Write the examples, and add their concept to the user's. Give it, and its YAML text."""
    written: list[_Pair] = []
    kept: list[_Pair] = []
    for done, template in enumerate(_TEMPLATES):
        start, end = 1 - 0.2**done, 1 - 0.2 ** (done + 1)
        written += yield from subjob(_write_pairs(model, description, template), start, end)
        encoder = yield from subjob(load_encoder(), end, end)
        kept = yield from subjob(_with_trait(written, description.trait, encoder), end, end)
        if len(kept) >= _ENOUGH_PAIRS:
            break
    name = short_name(model.setup.model)
    if len(kept) < _FEWEST_PAIRS:
        raise UserError(
            f'Asked to be "{description.trait}", {name} showed that in only {len(kept)} of '
            f"{len(_TEMPLATES) * len(BUILDING)} replies. Name something that a reply would say, such as a topic, a "
            "mood or a language. Or try a larger model, or give a file of pairs."
        )
    tree = _concept_tree(description, kept)
    text = f"# The examples are model-written, by {name}. Edit them, and the fader is built again.\n".encode()
    text += dump(tree)
    concept = Concept.model_validate(tree)
    concept_files.save(unused_name(description.name), text)
    return concept, text


def _write_pairs(model: Model, description: Description, template: str) -> Job[list[_Pair]]:
    sides = []
    others = [description.opposite] if description.opposite else _OTHER_TRAITS
    for number, traits in enumerate(([description.trait], others)):
        asked = zip(cycle(traits), BUILDING)
        messages = [template.format(trait=trait, question=question) for trait, question in asked]
        if max(len(model.chat.prompt(message)) for message in messages) + _REPLY_TOKENS > model.context:
            raise UserError(f"The description leaves no room for a reply in the model's {model.context:,} tokens.")
        replies = yield from subjob(plain_replies(model, messages, _REPLY_TOKENS), number / 2, (number + 1) / 2)
        sides.append([reply.answer.strip('" \n') if reply.fluent else "" for reply in replies])
    pairs = map(_Pair, BUILDING, sides[0], sides[1], cycle(others))
    return [pair for pair in pairs if pair.positive and pair.negative and pair.positive != pair.negative]


def _with_trait(pairs: Sequence[_Pair], trait: str, encoder: Encoder | None) -> Job[list[_Pair]]:
    """Keep the pairs whose positive side has turned to another language, or else is nearer to the description."""
    if turned := _changed_language(pairs):
        return turned
    if not encoder:
        return list(pairs)
    trimmed, nearness = [], []
    for pair in pairs:
        positive, negative = _essence(encoder, pair.positive, trait), _essence(encoder, pair.negative, pair.other_trait)
        trimmed.append(replace(pair, positive=positive, negative=negative))
        nearness.append([meaning.nearness(encoder, trait, text) for text in (positive, negative)])
        yield 0.0
    if not pairs:
        return []
    # How near a text can come depends on the description, so the limit is set by the best examples.
    high, low = np.array(nearness).T
    limit = np.maximum(low + _MARGIN, (np.quantile(high, 0.75) + low.mean()) / 2)
    return [pair for pair, near in zip(trimmed, high >= limit, strict=True) if near]


def _changed_language(pairs: Sequence[_Pair]) -> list[_Pair]:
    """List the pairs that go from one language to one other, if there are enough of them."""
    turned = [(judge.language_of(pair.positive), judge.language_of(pair.negative)) for pair in pairs]
    for languages, count in Counter(both for both in turned if both[0] != both[1]).most_common(1):
        if count >= _FEWEST_PAIRS:
            return [pair for pair, both in zip(pairs, turned, strict=True) if both == languages]
    return []


def _essence(encoder: Encoder, reply: str, trait: str) -> str:
    """Return the sentence that has most of a trait, or the clause if that is long.

    In the mean over a whole reply, a topic's few words would be lost among the others.
    """
    parts: list[str] = []
    for sentence in meaning.sentences(reply):
        clauses = [clause for clause in re.split(r"[,;:] ", sentence) if len(clause.split()) >= _SHORT_CLAUSE]
        parts += clauses if clauses and len(sentence.split()) > _LONG_SENTENCE else [sentence]
    return max(parts, key=lambda part: float(encoder(part) @ encoder(trait)), default=reply)


def _concept_tree(description: Description, pairs: Sequence[_Pair]) -> dict[str, object]:
    trait, opposite = description.trait, description.opposite
    tree: dict[str, object] = {"name": description.name, "description": description.summary}
    if opposite and max(len(trait), len(opposite)) <= _MAX_POLE_CHARACTERS:
        tree["poles"] = {"positive": trait, "negative": opposite}
    sides = {"positive": trait, "negative": opposite or _NO_TRAIT}
    ask = {
        side: f"Reply as a character with this trait, and show it in every sentence: {text}."
        for side, text in sides.items()
    }
    examples = [{"prompt": pair.prompt, "positive": pair.positive, "negative": pair.negative} for pair in pairs]
    # A trained push has only one pole, and would switch a language on and off within a reply.
    if not opposite and not _changed_language(pairs):
        tree["method"] = "trained"
    return tree | {"trait": trait, "strength": _STRENGTH, "ask": ask, "pairs": examples}
