"""Say how much of a trait a text shows, from 0 to 1. No scorer looks inside the model."""

from collections.abc import Callable, Sequence
from typing import Self

import regex
from pydantic import BaseModel, ConfigDict, model_validator

Scorer = Callable[[Sequence[str]], list[float]]


_ENOUGH_WORDS = 3


class ScorerSpec(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    script: str | None = None
    """A Unicode script such as Han: the score is its share of the letters."""
    keywords: tuple[str, ...] | None = None
    """Whole words or phrases, in any letter case; `*` stands for any letters. Three different ones score 1."""
    opposite: tuple[str, ...] | None = None
    """Keywords of the negative pole. With them, a text with neither kind scores 0.5."""

    @model_validator(mode="after")
    def _names_one(self) -> Self:
        if bool(self.script) == bool(self.keywords) or (self.script and self.opposite):
            raise ValueError("a scorer has either `script`, or `keywords` and perhaps `opposite`.")
        if not all(keyword.strip("* ") for keyword in (*(self.keywords or ()), *(self.opposite or ()))):
            raise ValueError("a keyword is empty.")
        try:
            named(self)
        except regex.error:
            raise ValueError(f"{self.script!r} is no Unicode script. Try Han, Cyrillic or Arabic.") from None
        return self


def named(spec: ScorerSpec) -> Scorer:
    if spec.script:
        letter = regex.compile(rf"(?=\p{{L}})\p{{Script={regex.escape(spec.script)}}}")
        return lambda texts: [len(letter.findall(text)) / max(1, sum(map(str.isalpha, text))) for text in texts]
    toward = _share(spec.keywords or ())
    if not spec.opposite:
        return lambda texts: [toward(text) for text in texts]
    away = _share(spec.opposite)
    return lambda texts: [(1 + toward(text) - away(text)) / 2 for text in texts]


def _share(keywords: Sequence[str]) -> Callable[[str], float]:
    """Counts different words, so that saying one over and over scores little."""
    choices = "|".join(r"\w*".join(map(regex.escape, keyword.strip().split("*"))) for keyword in keywords)
    enough = min(_ENOUGH_WORDS, len(keywords))

    def share(text: str) -> float:
        # The regex module caches this. Han has no spaces, so there a word may start and end anywhere.
        found = regex.findall(rf"(?V1i)(?<![\w--\p{{Han}}])(?:{choices})(?![\w--\p{{Han}}])", text)
        return min(1.0, len({word.casefold() for word in found}) / enough)

    return share


def fitted(positive: Sequence[str], negative: Sequence[str]) -> Scorer:
    """A classifier of letter sequences, on which an unseen example of each side scores about 1 and 0."""
    import numpy as np
    from sklearn.feature_extraction.text import TfidfVectorizer
    from sklearn.linear_model import LogisticRegression
    from sklearn.pipeline import make_pipeline

    # Presence, not counts: saying one word over and over must not raise the score.
    features = TfidfVectorizer(analyzer="char_wb", ngram_range=(3, 5), binary=True)
    classifier = make_pipeline(features, LogisticRegression(C=10, class_weight="balanced"))
    classifier.fit([*positive, *negative], [1] * len(positive) + [0] * len(negative))
    # Examples that it was fitted on lie about twice as far apart as new texts do.
    high, low = (classifier.decision_function(side).mean() / 2 for side in (positive, negative))

    def score(texts: Sequence[str]) -> list[float]:
        scaled = (classifier.decision_function(texts) - low) / max(high - low, 1e-9)
        return [float(value) for value in np.clip(scaled, 0, 1)]

    return score
