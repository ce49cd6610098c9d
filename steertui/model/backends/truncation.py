"""Find the tokens that top-k, top-p and min-p leave in a draw. Each of them keeps every token above some score."""

import math

import numpy as np
from msgspec import structs

from steertui.model.backends.interface import Floats
from steertui.model.sampling_settings import SamplingSettings


@np.errstate(all="ignore")
def lowest_kept(scores: Floats, sampling: SamplingSettings) -> float:
    """Find the lowest of one row's scores that is kept. Tokens with equal scores are all kept or all dropped."""
    highest, lowest = float(scores.max()), -math.inf
    if not math.isfinite(highest):  # The token loop ends a row that has overflowed.
        return lowest
    if 0 < sampling.top_k < len(scores):
        lowest = float(np.partition(scores, -sampling.top_k)[-sampling.top_k])
        scores = scores[scores >= lowest]
    if sampling.top_p < 1:
        lowest = _lowest_in_nucleus(scores, highest, sampling)
    if sampling.min_p:
        lowest = max(lowest, highest + sampling.temperature * math.log(sampling.min_p))
    return lowest


@np.errstate(all="ignore")
def kept_if_moved(token: int, scores: Floats, sampling: SamplingSettings, shift: float) -> bool:
    """Say whether a token would be kept if rounding moved scores by `shift` in its favour, or against it."""
    moved = scores.copy()
    moved[token] += shift
    if 0 < sampling.top_p < 1:
        # The tokens above it can move against those below it too, which changes the odds of the one lot to the other.
        odds_against = (1 - sampling.top_p) / sampling.top_p * np.exp(-shift / sampling.temperature)
        sampling = structs.replace(sampling, top_p=float(1 / (1 + odds_against)))
    return float(moved[token]) >= lowest_kept(moved, sampling)


def _lowest_in_nucleus(scores: Floats, highest: float, sampling: SamplingSettings) -> float:
    weights = np.exp((scores.astype(np.float64) - highest) / sampling.temperature)
    total = weights.sum()
    # Tokens lighter than this can't add up to the mass that is dropped, so they all go and need no sorting.
    candidates = np.flatnonzero(weights >= (1 - sampling.top_p) * total / len(weights))
    ranked = candidates[np.argsort(-scores[candidates])]
    last = np.searchsorted(np.cumsum(weights[ranked]), sampling.top_p * total)
    return float(scores[ranked[min(last, len(ranked) - 1)]])
