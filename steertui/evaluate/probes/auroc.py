"""AUROC with 95% intervals, from a bootstrap over groups. Every scorer gets the same resamples, so differences pair."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from steertui.scoring.statistics import Estimate

Numbers = NDArray[np.floating[Any]]

_RESAMPLES = 2000


class Resamples:
    def __init__(self, positive: Sequence[bool], groups: Sequence[int]) -> None:
        self._positive = np.array(positive)
        names, group_of = np.unique(groups, return_inverse=True)
        drawn = np.random.default_rng(0).multinomial(len(names), np.full(len(names), 1 / len(names)), _RESAMPLES)
        weights = np.vstack([np.ones(len(group_of)), drawn[:, group_of]]).astype(np.float32)
        self._weights = weights[weights[:, self._positive].any(1) & weights[:, ~self._positive].any(1)]
        # This many unrelated pairs can all be in order by luck, which resampling them would never show.
        pairs = min(len(set(group_of[side])) for side in (self._positive, ~self._positive))
        self._margin = 1 - 0.025 ** (1 / pairs)

    def aurocs(self, scores: Numbers) -> Numbers:
        """Return the AUROC of the set itself, followed by that of each resample. A tie counts half."""
        high, low = scores[self._positive], scores[~self._positive]
        order = np.argsort(low)
        below = np.pad(self._weights[:, ~self._positive][:, order].cumsum(1), ((0, 0), (1, 0))).astype(float)
        without_ties, with_ties = np.searchsorted(low[order], high, "left"), np.searchsorted(low[order], high, "right")
        beaten = (below[:, without_ties] + below[:, with_ties]) / 2
        weights = self._weights[:, self._positive]
        result: Numbers = (beaten * weights).sum(1) / (weights.sum(1) * below[:, -1])
        return result

    def estimate(self, aurocs: Numbers) -> Estimate:
        low, high = map(float, np.quantile(aurocs[1:], [0.025, 0.975]))
        return Estimate(float(aurocs[0]), min(low, 1 - self._margin), max(high, self._margin))

    def difference(self, first: Numbers, second: Numbers) -> Estimate:
        """Estimate `first` minus `second`. Where either's own interval was widened, this one is widened by as much."""
        ends = np.quantile(first[1:] - second[1:], [0.025, 0.975])
        low, high = map(float, ends + self._widening(first) - self._widening(second)[::-1])
        return Estimate(float(first[0] - second[0]), max(-1.0, low), min(1.0, high))

    def _widening(self, aurocs: Numbers) -> Numbers:
        widened = self.estimate(aurocs)
        return np.array([widened.low, widened.high] - np.quantile(aurocs[1:], [0.025, 0.975]))
