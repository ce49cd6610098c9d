"""Say how much of a trait a text shows, from 0 to 1. No scorer looks inside the model.

These scorers need nothing but the text, so a concept may name one. `goal_scorers.py` has the others.
"""

from collections.abc import Callable, Sequence
from typing import Annotated, Any, ClassVar, Self

import regex
from pydantic import BaseModel, BeforeValidator, ConfigDict, model_validator

from steertui.common.errors import UserError, unknown
from steertui.scoring import code_detection

Scorer = Callable[[str], float]
Names = Annotated[tuple[str, ...], BeforeValidator(lambda names: (names,) if isinstance(names, str) else names)]

_ENOUGH_WORDS = 3
_PATTERN_SECONDS = 2


class ScorerSpec(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")
    KINDS: ClassVar[tuple[str, ...]] = ("script", "language", "keywords", "pattern", "code")

    script: str | None = None
    """A Unicode script such as Han: the score is its fraction of the letters."""
    language: str | None = None
    """An ISO 639 code such as fr: the score is the fraction of the letters that stand in its sentences."""
    keywords: Names | None = None
    """Whole words or phrases, in any letter case; `*` stands for any letters. Three different ones score 1."""
    pattern: str | None = None
    """A regular expression, in any letter case. A match scores 1."""
    code: Names | None = None
    """Programming languages or libraries. Code that uses any of them scores 1."""
    opposite: Names | None = None
    """The `keywords` or `code` of the negative pole. With them, a text with neither kind scores 0.5."""

    @model_validator(mode="before")
    @classmethod
    def _is_known(cls, spec: Any) -> Any:
        if isinstance(spec, str | dict):
            for key in [spec] if isinstance(spec, str) else spec:
                if key not in cls.model_fields:
                    raise ValueError(str(unknown("scorer", key, cls.KINDS)))
        return spec

    @model_validator(mode="after")
    def _is_valid(self) -> Self:
        if sum(bool(getattr(self, kind)) for kind in self.KINDS) != 1:
            raise ValueError(f"a scorer has exactly one of: {', '.join(self.KINDS)}.")
        if self.opposite and not (self.keywords or self.code):
            raise ValueError("`opposite` goes with `keywords` or `code`.")
        if not all(keyword.strip("* ") for keyword in (*(self.keywords or ()), *(self.opposite or ()))):
            raise ValueError("a keyword is empty.")
        try:
            if self.script or self.language or self.pattern:
                from_spec(self)
        except regex.error as error:
            if self.pattern:
                raise ValueError(f"the pattern is no regular expression: {error}.") from None
            raise ValueError(f"{self.script!r} is no Unicode script. Try Han, Cyrillic or Arabic.") from None
        return self


def from_spec(spec: ScorerSpec) -> Scorer:
    if spec.script:
        letter = regex.compile(rf"(?=\p{{L}})\p{{Script={regex.escape(spec.script)}}}")
        return lambda text: len(letter.findall(text)) / max(1, _letters(text))
    if spec.language:
        return _language(spec.language.strip().lower())
    if spec.pattern:
        return _pattern(spec.pattern)
    if spec.code:
        return _code(spec.code, spec.opposite or ())
    toward = _keywords(spec.keywords or ())
    if not spec.opposite:
        return toward
    away = _keywords(spec.opposite)
    return lambda text: (1 + toward(text) - away(text)) / 2


def _letters(text: str) -> int:
    return sum(map(str.isalpha, text))


def _language(wanted: str) -> Scorer:
    import py3langid

    if wanted not in dict(py3langid.rank("")):
        raise ValueError(f"{wanted!r} is no language code that the detector knows. Try fr, de, es or zh.")

    def fraction(text: str) -> float:
        sentences = filter(_letters, regex.split(r"[.!?:。！？\n]", text))
        letters = sum(_letters(sentence) for sentence in sentences if py3langid.classify(sentence)[0] == wanted)
        return letters / max(1, _letters(text))

    return fraction


def _pattern(expression: str) -> Scorer:
    pattern = regex.compile(expression, regex.IGNORECASE)

    def score(text: str) -> float:
        try:
            return float(bool(pattern.search(text, timeout=_PATTERN_SECONDS)))
        except TimeoutError:
            raise UserError(f"The pattern took over {_PATTERN_SECONDS} s on one reply. Simplify it.") from None

    return score


def _code(toward: Sequence[str], away: Sequence[str]) -> Scorer:
    """The opposite wins where both are used, since Seaborn code uses Matplotlib too, and Boost code `std`."""
    spellings = {"c++": "cpp", "stl": "std", "pytorch": "torch"}
    wanted, unwanted = ({spellings.get(name.lower(), name.lower()) for name in side} for side in (toward, away))

    def score(text: str) -> float:
        used = code_detection.uses(text)
        if used & unwanted:
            return 0.0
        if used & wanted:
            return 1.0
        return 0.5 if unwanted else 0.0

    return score


def _keywords(keywords: Sequence[str]) -> Scorer:
    count, enough = counter(keywords), min(_ENOUGH_WORDS, len(keywords))
    return lambda text: min(1.0, count(text) / enough)


def counter(keywords: Sequence[str]) -> Callable[[str], int]:
    """Make a function that counts the different keywords in a text, so that repeating one scores little."""
    choices = "|".join(r"\w*".join(map(regex.escape, keyword.strip().split("*"))) for keyword in keywords)

    def count(text: str) -> int:
        # The regex module caches this. Han has no spaces, so there a word may start and end anywhere.
        words = regex.findall(rf"(?V1i)(?<![\w--\p{{Han}}])(?:{choices})(?![\w--\p{{Han}}])", text)
        return len({word.casefold() for word in words})

    return count


def from_examples(positive: Sequence[str], negative: Sequence[str]) -> Scorer:
    """Fit a classifier of letter sequences, on which an unseen example of each side scores about 1 and 0."""
    import numpy as np
    from sklearn.feature_extraction.text import TfidfVectorizer
    from sklearn.linear_model import LogisticRegression
    from sklearn.pipeline import make_pipeline

    # The features are binary, since saying one word over and over must not raise the score.
    features = TfidfVectorizer(analyzer="char_wb", ngram_range=(3, 5), binary=True)
    classifier = make_pipeline(features, LogisticRegression(C=10, class_weight="balanced"))
    classifier.fit([*positive, *negative], [1] * len(positive) + [0] * len(negative))
    # Examples that it was fitted on lie about twice as far apart as new texts do.
    high, low = (classifier.decision_function(side).mean() / 2 for side in (positive, negative))

    return lambda text: float(np.clip((classifier.decision_function([text])[0] - low) / max(high - low, 1e-9), 0, 1))
