"""Find a direction's recommended strength and its fluent ranges, on replies of full length."""

from collections import defaultdict
from collections.abc import Sequence
from statistics import fmean

from steertui.common.jobs import Job, subjob
from steertui.directions.calibration import grid
from steertui.directions.calibration.calibration_trials import CalibrationTrials
from steertui.scoring.judge import Judgement
from steertui.steering.state import SteeringState, setting_at
from steertui.trials.trial import Trial

_STRIDE = 2
_STEADY_ROUNDS = 2
_ENOUGH_CREDIT = 0.8


class StrengthSearch:
    """The search at one layer."""

    def __init__(self, trials: CalibrationTrials, layer: int) -> None:
        self._trials, self.layer, self._mode = trials, layer, trials.concept.mode
        self._fluent: dict[tuple[str, int], dict[float, bool]] = defaultdict(dict)
        """Whether each size that was tried is fluent, by its mode and its sign."""

    def recommend(self, start: float) -> Job[float]:
        """Find the strength with the most good replies.

        Two sizes are tried. If every reply is good, the one between them is the safest. If neither is good enough, a
        third follows: a higher one if the trait is what the replies lack, and otherwise a lower one.
        """
        sign = self._trials.sign
        judged = yield from subjob(self._judged([start, grid.nearest(start, _STRIDE)]), 0, 0.7)
        tried = [judgement for judgements in judged.values() for judgement in judgements]
        if all(judgement.good for judgement in tried):
            return sign * grid.nearest(start, 1)
        if max(map(_credit, judged.values())) < _ENOUGH_CREDIT:
            spoiled = sum(not (judgement.readable and judgement.answers) for judgement in tried)
            lacking = sum(judgement.readable and not judgement.shows for judgement in tried)
            third = grid.nearest(start, 2 * _STRIDE if lacking > spoiled else -_STRIDE)
            judged |= yield from subjob(self._judged([third]), 0.7, 1)
        # A trait shows more easily on these prompts than on most, so a tie goes to the stronger push if that is fluent.
        fluent = self._fluent[self._mode, sign]
        return sign * max(judged, key=lambda size: (_credit(judged[size]), size if fluent[size] else -size))

    def mean_size(self, strength: float) -> Job[float]:
        """Find the mean size to which its gains brought a strength. A steady push is fluent up to about that."""
        size = max(tried for tried in self._fluent[self._mode, self._trials.sign] if tried <= abs(strength))
        replies = yield from self._trials.full.samples(self._at(self._trials.sign * size, self._mode))
        return size * fmean([gain for reply in replies for gain in reply.gains] or [1.0])

    def steady_range(self, start: float) -> Job[tuple[float, float]]:
        """Walk the grid on each side of 0, up from a size that is fluent and down from one that isn't."""
        sizes, done = dict.fromkeys((-1, 1), grid.nearest(start)), 0
        while sizes:
            progress = min(1, done / _STEADY_ROUNDS), min(1, (done + 1) / _STEADY_ROUNDS)
            yield from subjob(self._attempt([sign * size for sign, size in sizes.items()], "add"), *progress)
            for sign, size in list(sizes.items()):
                fluent = self._fluent["add", sign]
                sizes[sign] = grid.nearest(size, _STRIDE if fluent[size] else -_STRIDE - done)
                has_edge = len(set(fluent.values())) == 2
                far_enough = all(fluent.values()) and done + 1 >= _STEADY_ROUNDS
                if has_edge or far_enough or sizes[sign] in fluent:
                    del sizes[sign]
            done += 1
        return self._end(-1, "add"), self._end(1, "add")

    def own_range(self, recommended: float, steady: tuple[float, float]) -> Job[tuple[float, float]]:
        """Find the range in the concept's mode. If that adds, it holds the steady range: a gain only lessens a push."""
        least, sign = steady if setting_at(1, self._mode).adds else (0.0, 0.0), -self._trials.sign
        size, smaller = (grid.nearest(recommended, -steps * _STRIDE) for steps in (1, 2))
        yield from self._attempt([sign * size], self._mode)
        if not self._fluent[self._mode, sign][size] and smaller > abs(least[sign > 0]):
            yield from self._attempt([sign * smaller], self._mode)
        return min(least[0], self._end(-1, self._mode)), max(least[1], self._end(1, self._mode))

    def first_trials(self, recommended: float, steady_start: float) -> list[Trial]:
        """List the trials that the searches for the two ranges start with."""
        steady = (trial for sign in (-1, 1) for trial in self._at(sign * grid.nearest(steady_start), "add"))
        return [*steady, *self._at(-self._trials.sign * grid.nearest(recommended, -_STRIDE), self._mode)]

    def _at(self, strength: float, mode: str) -> list[Trial]:
        return self._trials.at(self._trials.state(self.layer, strength, mode))

    def _judged(self, sizes: Sequence[float]) -> Job[dict[float, list[Judgement]]]:
        trials, judged = self._trials, {}
        yield from self._attempt([trials.sign * size for size in sizes], self._mode)
        for size in sizes:
            job = trials.judgements(trials.full, self._at(trials.sign * size, self._mode))
            judged[size] = yield from subjob(job, 1, 1)
        return judged

    def _attempt(self, strengths: Sequence[float], mode: str) -> Job[None]:
        """A strength is fluent if all its replies are, apart from those that break down unsteered too."""
        cells = [self._trials.at(SteeringState()), *(self._at(strength, mode) for strength in strengths)]
        samples = iter((yield from self._trials.full.samples([trial for cell in cells for trial in cell])))
        plain, *pushed = ([bool(next(samples).fluent) for _ in cell] for cell in cells)
        for strength, fluent in zip(strengths, pushed, strict=True):
            no_worse = all(steered or not unsteered for steered, unsteered in zip(fluent, plain, strict=True))
            self._fluent[mode, 1 if strength > 0 else -1][abs(strength)] = any(fluent) and no_worse

    def _end(self, sign: int, mode: str) -> float:
        """Find the highest fluent strength below the lowest one that broke, or 0 if there is none."""
        fluent = self._fluent[mode, sign]
        broken = min((size for size in fluent if not fluent[size]), default=float("inf"))
        return sign * max((size for size in fluent if size < broken), default=0.0) or 0.0


def _credit(judgements: Sequence[Judgement]) -> float:
    return fmean(judgement.credit for judgement in judgements)
