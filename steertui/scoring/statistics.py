"""Estimate means with 95% bootstrap intervals, and decide when an effect may be claimed."""

import math
from collections.abc import Callable, Sequence
from statistics import fmean
from typing import Any

from msgspec import Struct, structs

Scores = Sequence[float]
"""One score for each prompt, from 0 to 1."""

_RESAMPLES = 4000


class Estimate(Struct, frozen=True):
    mean: float
    low: float
    high: float

    def __str__(self) -> str:
        figures = self.mean, self.low, self.high
        return "{:.2f} [{:.2f}, {:.2f}]".format(*(round(value, 2) or 0.0 for value in figures))


class Comparison(Struct, frozen=True):
    """A push's scores beside those of a random push and of none, on the same prompts."""

    steered: Estimate
    control: Estimate
    plain: Estimate
    over_control: Estimate
    over_plain: Estimate
    """These two are paired differences."""

    @property
    def works(self) -> bool:
        """A random push may merely break replies, so beating the control is not enough."""
        return self.over_control.low > 0 and self.over_plain.low > 0


class RankedComparison(Comparison, frozen=True):
    """A comparison whose control is each prompt's mean over many random directions."""

    random: tuple[float, ...]
    """Each random direction's mean."""

    @property
    def outranked(self) -> int:
        return sum(self.steered.mean > mean + 1e-9 for mean in self.random)

    @property
    def works(self) -> bool:
        """Random directions differ among themselves, so beating their mean is not enough either."""
        return super().works and self.outranked == len(self.random)


def compare(steered: Scores, control: Scores, plain: Scores) -> Comparison:
    lanes = estimate(steered), estimate(control), estimate(plain)
    return Comparison(*lanes, difference(steered, control), difference(steered, plain))


def rank(steered: Scores, random: Sequence[Scores], plain: Scores) -> RankedComparison:
    comparison = compare(steered, [fmean(scores) for scores in zip(*random, strict=True)], plain)
    return RankedComparison(**structs.asdict(comparison), random=tuple(map(fmean, random)))


def estimate(values: Sequence[float], least: float = 0.0, most: float = 1.0) -> Estimate:
    """Estimate the mean of values that lie between `least` and `most`."""
    mean = fmean(values)
    if _varies(values):
        return Estimate(mean, *_bootstrap([values], lambda drawn, axis: drawn.mean(axis)))
    # Equal outcomes don't prove that no other exists: this fraction of them could have gone unseen.
    unseen = 1 - 0.025 ** (1 / len(values))
    return Estimate(mean, mean - unseen * (mean - least), mean + unseen * (most - mean))


def difference(first: Scores, second: Scores) -> Estimate:
    """Estimate the mean of `first` minus `second`, paired by prompt."""
    return estimate([left - right for left, right in zip(first, second, strict=True)], -1.0, 1.0)


def product(fractions: Scores, differences: Sequence[float]) -> Estimate:
    """Estimate the product of the means of two independent sets of prompts."""
    fraction, moved = estimate(fractions), estimate(differences, -1.0, 1.0)
    if _varies(fractions) and _varies(differences):
        ends = _bootstrap([fractions, differences], lambda left, right, axis: left.mean(axis) * right.mean(axis))
    else:
        corners = [left * right for left in (fraction.low, fraction.high) for right in (moved.low, moved.high)]
        ends = min(corners), max(corners)
    return Estimate(fraction.mean * moved.mean, *ends)


def _varies(values: Sequence[float]) -> bool:
    return max(values) - min(values) > 1e-9


def _bootstrap(samples: Sequence[Sequence[float]], statistic: Callable[..., Any]) -> tuple[float, float]:
    """Return a bias-corrected and accelerated interval. On a dozen prompts a plain bootstrap covers only about 90%,
    so the level is widened by as much as Student's interval is wider than the normal one."""
    from scipy import stats

    count = min(map(len, samples))
    z_score = min(3.0, math.sqrt(count / (count - 1)) * stats.t.ppf(0.975, count - 1))
    level = 2 * float(stats.norm.cdf(z_score)) - 1
    ordered = tuple(map(sorted, samples))  # Then the same outcomes give the same interval, in any order.
    result = stats.bootstrap(
        ordered, statistic, n_resamples=_RESAMPLES, batch=500, confidence_level=level, vectorized=True, rng=0
    )
    return float(result.confidence_interval.low), float(result.confidence_interval.high)
