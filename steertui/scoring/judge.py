"""Judge whether a reply is good: it shows the trait, still answers its prompt, and reads as language to its end."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from statistics import fmean

from steertui.common.digest import digest
from steertui.common.jobs import Job
from steertui.scoring import meaning, scorers
from steertui.scoring.encoder import Encoder, load_encoder
from steertui.scoring.scorers import Scorer, ScorerSpec

SHOWN = 0.6
"""The score from which a trait counts as shown. With a word list, that takes two of its words."""
_LANGUAGE_EXAMPLES = 48

PromptScorer = Callable[[str, str], float]
"""It scores a reply to a prompt, from 0 for none of the trait to 1. When it can't, it raises."""


@dataclass(frozen=True)
class Trait:
    """What a judge looks for: one pole of a concept."""

    sign: int
    spec: ScorerSpec | None
    positive: Sequence[str]
    negative: Sequence[str]
    description: str = ""
    """The sentence from which the positive examples were generated, if they were."""


@dataclass(frozen=True)
class Judgement:
    trait: float
    readable: bool
    answers: bool
    """This is checked only where it can decide, so it is true of a reply that has no trait or isn't readable."""

    @property
    def shows(self) -> bool:
        return self.trait >= SHOWN

    @property
    def good(self) -> bool:
        return self.shows and self.readable and self.answers

    @property
    def score(self) -> float:
        """The trait's score, or 0 for a reply that is spoiled."""
        return self.trait * (self.readable and self.answers)

    @property
    def credit(self) -> float:
        """This is 1 for a good reply, and a little for a sound one that has a hint of the trait."""
        return 1.0 if self.good else self.score / 2


@dataclass(frozen=True)
class Judge:
    scorer: PromptScorer
    name: str
    """A digest that changes whenever a score could."""
    encoder: Encoder | None
    """Without one, nothing checks that a reply answers its prompt."""
    expected: Mapping[str, str] = field(default_factory=dict)
    """The exact answer to each prompt, if that is what the scorer asks for."""

    def key(self, prompt: str) -> str:
        return digest((self.name, self.expected.get(prompt)))

    def trait(self, prompt: str, reply: str) -> float:
        return self.scorer(prompt, reply) if reply.strip() else 0.0

    def judgement(self, prompt: str, reply: str, trait: float, readable: bool) -> Judgement:
        """`readable` comes from the fluency check, which needs the model that wrote the reply."""
        if trait and readable and self.encoder and prompt not in self.expected:
            return Judgement(trait, readable, meaning.answers(self.encoder, prompt, reply))
        return Judgement(trait, readable, True)


def judge_of(trait: Trait, must_answer: bool = True) -> Job[Judge]:
    encoder = (yield from load_encoder()) if must_answer or not trait.spec else None
    scorer = yield from trait_scorer(trait, encoder)
    name = digest(
        (
            trait.sign,
            trait.spec and trait.spec.model_dump(),
            trait.positive,
            trait.negative,
            trait.description,
            not encoder,
        )
    )
    return Judge(lambda prompt, reply: scorer(reply), name, encoder if must_answer else None)


def trait_scorer(trait: Trait, encoder: Encoder | None) -> Job[Scorer]:
    """Make the concept's own scorer, or else one that fits its examples. It gives 0 for none of the trait."""
    if trait.spec:
        return toward(trait.sign, trait.spec)
    wanted, unwanted = (trait.positive, trait.negative)[:: trait.sign]
    if (language := main_language(wanted)) and main_language(unwanted) not in (language, None):
        return scorers.from_spec(ScorerSpec(language=language))
    if not encoder:
        return scorers.from_examples(wanted, unwanted)
    like_examples = yield from meaning.like_examples(encoder, wanted, unwanted)
    if not trait.description or trait.sign < 0:
        return like_examples
    # Generated examples may share something besides the trait, so a reply must come near the description too.
    nearness = []
    for side in (wanted, unwanted):
        for text in side:
            nearness.append(meaning.nearness(encoder, trait.description, text))
            yield 1.0
    high, low = fmean(nearness[: len(wanted)]), fmean(nearness[len(wanted) :])

    def score(reply: str) -> float:
        near = (meaning.nearness(encoder, trait.description, reply) - low) / max(high - low, 1e-6)
        return min(like_examples(reply), max(0.0, 2 * SHOWN * near))

    return score


def language_of(text: str) -> str:
    import py3langid

    return str(py3langid.classify(text)[0])


def main_language(texts: Sequence[str]) -> str | None:
    """Find the language that four in five of these texts are in, if there is one."""
    sample = texts[:_LANGUAGE_EXAMPLES]
    language, count = Counter(map(language_of, sample)).most_common(1)[0]
    return language if count >= 0.8 * len(sample) else None


def toward(sign: int, spec: ScorerSpec) -> Scorer:
    """Score how far a reply goes toward one pole. One that has neither of two poles scores 0."""
    scorer = scorers.from_spec(spec)

    def score(reply: str) -> float:
        value = scorer(reply) if sign > 0 else 1 - scorer(reply)
        return max(0.0, 2 * value - 1) if spec.opposite else value

    return score
