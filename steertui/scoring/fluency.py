"""Notice when a reply has broken down. A loop is easy to predict, so surprise alone would miss it."""

from collections.abc import Sequence
from typing import Literal, TypeAlias

Breakdown: TypeAlias = Literal["loop", "salad"]

RULE = 2
"""The version of `breakdown`, which a run saves with each reply. Version 1 checked no stretches."""
WINDOW = 40
"""How many of a running reply's last tokens the live signal looks at."""
STRETCH = 64
"""A reply with more tokens is also checked in every stretch of this many, since a good start would hide a bad end."""

_MIN_TOKENS = 12
_MAX_REPEATED = 0.3
_MAX_SURPRISE = 2.8
# These two were chosen on the development replies of the `fluency` benchmark. Code and lists repeat more within a
# stretch than over a whole reply, and sound text is surprising only briefly.
_MAX_STRETCH_REPEATED = 0.4
_MAX_STRETCH_SURPRISE = 2.2
# Turning to another language costs a few very surprising tokens, and breaks nothing.
_SURPRISE_CAP = 10.0


def breakdown(text: str, tokens: Sequence[int], surprise: Sequence[float] = ()) -> Breakdown | None:
    """Say how a reply has broken down, if it has. `surprise` is each token's negative log-probability, unsteered."""
    if "\ufffd" in text.rstrip("\ufffd"):
        return "salad"
    if len(tokens) >= _MIN_TOKENS and repeated_share(tokens) > _MAX_REPEATED:
        return "loop"
    if strangeness(surprise) > _MAX_SURPRISE:
        return "salad"
    for start in range(len(tokens) - STRETCH + 1) if len(tokens) > STRETCH else ():
        if found := stretch_breakdown(tokens[start : start + STRETCH], surprise[start : start + STRETCH]):
            return found
    return None


def stretch_breakdown(tokens: Sequence[int], surprise: Sequence[float]) -> Breakdown | None:
    """Say how one stretch of a long, greedy reply has broken down, if it has."""
    if repeated_share(tokens) > _MAX_STRETCH_REPEATED:
        return "loop"
    return "salad" if strangeness(surprise) > _MAX_STRETCH_SURPRISE else None


def strangeness(surprise: Sequence[float]) -> float:
    """Give the mean surprise, in which neither one token nor a very short reply counts for too much."""
    return sum(min(nats, _SURPRISE_CAP) for nats in surprise) / max(_MIN_TOKENS, len(surprise))


def repeated_share(tokens: Sequence[int]) -> float:
    """Give the share of the runs of three tokens that have come before."""
    runs = list(zip(tokens, tokens[1:], tokens[2:], strict=False))
    return 1 - len(set(runs)) / len(runs) if runs else 0.0
