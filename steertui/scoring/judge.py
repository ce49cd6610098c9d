"""Judge whether a reply is good: it shows the trait, still answers its prompt, and reads as language to its end."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from statistics import fmean

from steertui.common.jobs import Job
from steertui.scoring import meaning, scorers
from steertui.scoring.encoder import Encoder, load_encoder
from steertui.scoring.scorers import ScorerSpec

SHOWN = 0.6
"""The score from which a trait counts as shown. With a word list, that takes two of its words."""
_LANGUAGE_EXAMPLES = 48

TraitScorer = Callable[[str], float]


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
    def credit(self) -> float:
        """Give 1 for a good reply, and a little for a sound one that has a hint of the trait."""
        return 1.0 if self.good else self.trait / 2 * (self.readable and self.answers)


@dataclass(frozen=True)
class Judge:
    score: TraitScorer
    encoder: Encoder | None

    def __call__(self, prompt: str, reply: str, readable: bool) -> Judgement:
        """`readable` comes from the fluency check, which needs the model that wrote the reply."""
        trait = self.score(reply) if reply.strip() else 0.0
        if trait and readable and self.encoder:
            return Judgement(trait, readable, meaning.answers(self.encoder, prompt, reply))
        return Judgement(trait, readable, True)


def judge_of(trait: Trait) -> Job[Judge]:
    encoder = yield from load_encoder()
    return Judge((yield from trait_scorer(trait, encoder)), encoder)


def trait_scorer(trait: Trait, encoder: Encoder | None) -> Job[TraitScorer]:
    """Give the concept's own scorer, or else one that fits its examples. It gives 0 for none of the trait."""
    if trait.spec:
        return _toward(trait.sign, scorers.from_spec(trait.spec), two_poles=bool(trait.spec.opposite))
    wanted, unwanted = (trait.positive, trait.negative)[:: trait.sign]
    if (language := main_language(wanted)) and main_language(unwanted) not in (language, None):
        return _toward(1, scorers.from_spec(ScorerSpec(language=language)))
    if not encoder:
        return _toward(1, scorers.from_examples(wanted, unwanted))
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
    """Give the language that four in five of these texts are in, if there is one."""
    sample = texts[:_LANGUAGE_EXAMPLES]
    language, count = Counter(map(language_of, sample)).most_common(1)[0]
    return language if count >= 0.8 * len(sample) else None


def _toward(sign: int, scorer: scorers.Scorer, two_poles: bool = False) -> TraitScorer:
    def score(reply: str) -> float:
        value = scorer([reply])[0] if sign > 0 else 1 - scorer([reply])[0]
        return max(0.0, 2 * value - 1) if two_poles else value

    return score
