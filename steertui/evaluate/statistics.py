"""Means with 95% intervals."""

from collections.abc import Sequence

from msgspec import Struct


class Estimate(Struct, frozen=True):
    mean: float
    low: float
    high: float

    def __str__(self) -> str:
        return f"{self.mean:.2f} [{self.low:.2f}, {self.high:.2f}]"


def estimate(values: Sequence[float], least: float = 0.0, most: float = 1.0) -> Estimate:
    """Student's interval for the mean of values that lie between `least` and `most`."""
    from scipy import stats

    mean = sum(values) / len(values)
    if max(values) - min(values) > 1e-9:
        low, high = stats.t.interval(0.95, len(values) - 1, loc=mean, scale=stats.sem(values))
    else:
        # Equal outcomes don't prove that no other exists: this share of them could have gone unseen.
        unseen = stats.binomtest(0, len(values)).proportion_ci(0.95).high
        low, high = mean - unseen * (mean - least), mean + unseen * (most - mean)
    return Estimate(mean, max(least, float(low)), min(most, float(high)))


def difference(first: Sequence[float], second: Sequence[float]) -> Estimate:
    """Of scores from 0 to 1, paired by prompt."""
    return estimate([one - other for one, other in zip(first, second, strict=True)], -1.0, 1.0)
