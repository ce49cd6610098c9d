"""Notice when a reply has broken down. A loop is easy to predict, so surprise alone would miss it."""

from collections.abc import Sequence
from typing import Literal, TypeAlias

Breakdown: TypeAlias = Literal["loop", "salad"]

WINDOW = 40
"""How many of a running reply's last tokens the live signal looks at."""
STRETCH = 96
"""A reply with more tokens is also checked in every stretch of this many, since a good start would hide a bad end."""

_MIN_TOKENS = 12
_MAX_REPEATED = 0.3
_MAX_SURPRISE = 2.8
# These two were chosen on the development replies of the `judge` benchmark.
_MAX_STRETCH_SURPRISE = 1.2
_MAX_SURPRISE_WITHIN_WORDS = 0.3
# Turning to another language costs a few very surprising tokens, and breaks nothing.
_SURPRISE_CAP = 10.0


def breakdown(text: str, tokens: Sequence[int], surprise: Sequence[float] = ()) -> Breakdown | None:
    """Say how a reply has broken down, if it has. `surprise` is each token's negative log-probability, unsteered."""
    if "\ufffd" in text.rstrip("\ufffd"):
        return "salad"
    if len(tokens) >= _MIN_TOKENS and repeated_fraction(tokens) > _MAX_REPEATED:
        return "loop"
    if strangeness(surprise) > _MAX_SURPRISE:
        return "salad"
    return None


def breakdown_anywhere(
    text: str, tokens: Sequence[int], pieces: Sequence[str], surprise: Sequence[float]
) -> Breakdown | None:
    """Say how a finished reply has broken down, as a whole or in any stretch. `pieces` is each token's text."""
    found = breakdown(text, tokens, surprise)
    if found or len(tokens) <= STRETCH:
        return found
    for start in range(len(tokens) - STRETCH + 1):
        stretch = slice(start, start + STRETCH)
        if found := stretch_breakdown(tokens[stretch], pieces[stretch], surprise[stretch]):
            return found
    return None


def stretch_breakdown(tokens: Sequence[int], pieces: Sequence[str], surprise: Sequence[float]) -> Breakdown | None:
    """Say how one stretch of a long, greedy reply has broken down, if it has.

    A push toward a style makes the choice of words surprising, so surprise alone would fail sound poetry or slang. A
    push that is too strong also makes up words, which shows as surprise at the tokens that continue a word.
    """
    if repeated_fraction(tokens) > _MAX_REPEATED:
        return "loop"
    continues = [False, *map(_continues_word, pieces, pieces[1:])]
    within_words = [nats if is_within else 0.0 for nats, is_within in zip(surprise, continues, strict=False)]
    if strangeness(surprise) > _MAX_STRETCH_SURPRISE and strangeness(within_words) > _MAX_SURPRISE_WITHIN_WORDS:
        return "salad"
    return None


def _continues_word(before: str, piece: str) -> bool:
    """Only letters that have a case count. Scripts such as Han have none, and no spaces to show where a word starts."""
    last, first = before[-1:], piece[:1]
    return first.lower() != first.upper() and (last.lower() != last.upper() or last in ("'", "-"))


def strangeness(surprise: Sequence[float]) -> float:
    """Compute the mean surprise, in which neither one token nor a very short reply counts for too much."""
    return sum(min(nats, _SURPRISE_CAP) for nats in surprise) / max(_MIN_TOKENS, len(surprise))


def repeated_fraction(tokens: Sequence[int]) -> float:
    """Compute the fraction of the runs of three tokens that have come before."""
    runs = list(zip(tokens, tokens[1:], tokens[2:], strict=False))
    return 1 - len(set(runs)) / len(runs) if runs else 0.0
