"""Find a direction's recommended strength and its fluent ranges, on replies of full length."""

from collections.abc import Sequence
from statistics import fmean

from steertui.common.jobs import Job, subjob
from steertui.directions.calibration.ladder import LADDER, nearest_rung, within
from steertui.directions.calibration.trial_replies import TrialReplies
from steertui.directions.trial import Trial
from steertui.scoring.judge import Judgement

_STRIDE = 2
_STEADY_ROUNDS = 2
_ENOUGH_CREDIT = 0.8


class StrengthSearch:
    """The search at one layer."""

    def __init__(self, replies: TrialReplies, layer: int) -> None:
        self._replies, self._layer = replies, layer
        self._holds: dict[tuple[bool, int], dict[int, bool]] = {}
        """Whether each rung that was tried is fluent, by whether it was eased and by its sign."""

    def recommend(self, start: int) -> Job[float]:
        """Give the eased strength with the most good replies.

        Two rungs are tried. If every reply is good, the one between them is the safest. If neither is good enough, a
        third follows: a higher one if the trait is what the replies lack, and otherwise a lower one.
        """
        sign, rungs = self._replies.sign, [start, within(start + _STRIDE)]
        judged = yield from subjob(self._judged(rungs), 0, 0.7)
        if all(judgement.good for judgements in judged.values() for judgement in judgements):
            return sign * LADDER[sum(rungs) // 2]
        if max(map(_credit, judged.values())) < _ENOUGH_CREDIT:
            tried = [judgement for judgements in judged.values() for judgement in judgements]
            spoiled = sum(not (judgement.readable and judgement.answers) for judgement in tried)
            lacking = sum(judgement.readable and not judgement.shows for judgement in tried)
            third = within(rungs[1] + _STRIDE if lacking > spoiled else start - _STRIDE)
            judged |= yield from subjob(self._judged([third]), 0.7, 1)
        credit = {rung: _credit(judgements) for rung, judgements in judged.items()}
        # A trait shows more easily on these prompts than on most, so a tie goes to the stronger push if that is fluent.
        holds = self._holds[True, sign]
        return sign * LADDER[max(credit, key=lambda rung: (credit[rung], holds[rung], rung if holds[rung] else -rung))]

    def eased_down_to(self, strength: float) -> Job[float]:
        """Give the mean size to which easing brought a strength. A steady push is fluent up to about that."""
        sign = self._replies.sign
        rung = min(self._holds[True, sign], key=lambda tried: abs(tried - nearest_rung(strength)))
        replies = yield from self._replies.generate(self._trials(sign, rung, eased=True), self._replies.tokens)
        return LADDER[rung] * fmean([share for reply in replies for share in reply.shares] or [1.0])

    def steady_range(self, start: float) -> Job[tuple[float, float]]:
        """Walk the ladder on each side of 0, up from a rung that is fluent and down from one that isn't."""
        rungs = dict.fromkeys((-1, 1), nearest_rung(start))
        for done in range(len(LADDER)):
            shares = min(1, done / _STEADY_ROUNDS), min(1, (done + 1) / _STEADY_ROUNDS)
            yield from subjob(self._attempt(list(rungs.items()), eased=False), *shares)
            for sign, rung in list(rungs.items()):
                holds = self._holds[False, sign]
                rungs[sign] = within(rung + (_STRIDE if holds[rung] else -_STRIDE - done))
                found = any(holds.values())
                if rungs[sign] in holds or (found and (not all(holds.values()) or done + 1 >= _STEADY_ROUNDS)):
                    del rungs[sign]
            if not rungs:
                break
        return self._end(-1, eased=False), self._end(1, eased=False)

    def eased_range(self, recommended: float, steady: tuple[float, float]) -> Job[tuple[float, float]]:
        """Try the other side too. Easing only lessens a push, so this range is at least the steady one."""
        sign, rung = self._other_side(recommended)
        yield from self._attempt([(sign, rung)], eased=True)
        if not self._holds[True, sign][rung] and LADDER[within(rung - _STRIDE)] > abs(steady[sign > 0]):
            yield from self._attempt([(sign, within(rung - _STRIDE))], eased=True)
        return min(steady[0], self._end(-1, eased=True)), max(steady[1], self._end(1, eased=True))

    def first_trials(self, recommended: float, steady_start: float) -> list[Trial]:
        """Give the trials that the searches for the two ranges start with."""
        steady = (trial for sign in (-1, 1) for trial in self._trials(sign, nearest_rung(steady_start), eased=False))
        return [*steady, *self._trials(*self._other_side(recommended), eased=True)]

    def _other_side(self, recommended: float) -> tuple[int, int]:
        return -self._replies.sign, within(nearest_rung(recommended) - _STRIDE)

    def _trials(self, sign: int, rung: int, eased: bool) -> list[Trial]:
        return [Trial(prompt, self._layer, sign * LADDER[rung], eased=eased) for prompt in self._replies.prompts]

    def _judged(self, rungs: Sequence[int]) -> Job[dict[int, list[Judgement]]]:
        replies = self._replies
        yield from self._attempt([(replies.sign, rung) for rung in rungs], eased=True)
        judged = {}
        for rung in rungs:
            job = replies.judged(self._trials(replies.sign, rung, eased=True), replies.tokens)
            judged[rung] = yield from subjob(job, 1, 1)
        return judged

    def _attempt(self, signs_and_rungs: Sequence[tuple[int, int]], eased: bool) -> Job[None]:
        """A rung is fluent if all its replies are, apart from those that break down unsteered too."""
        replies = self._replies
        cells = {cell: self._trials(*cell, eased) for cell in signs_and_rungs}
        trials = [*map(Trial, replies.prompts), *(trial for cell in cells.values() for trial in cell)]
        generated = dict(zip(trials, (yield from replies.generate(trials, replies.tokens)), strict=True))
        for (sign, rung), cell in cells.items():
            broken = [trial for trial in cell if not generated[trial].fluent]
            holds = broken != cell and not any(generated[Trial(trial.prompt)].fluent for trial in broken)
            self._holds.setdefault((eased, sign), {})[rung] = holds

    def _end(self, sign: int, eased: bool) -> float:
        """Give the highest fluent strength below the lowest one that broke, or 0 if there is none."""
        holds = self._holds.get((eased, sign), {})
        broken = min((rung for rung in holds if not holds[rung]), default=len(LADDER))
        return sign * max((LADDER[rung] for rung in holds if rung < broken), default=0.0) or 0.0


def _credit(judgements: Sequence[Judgement]) -> float:
    return fmean(judgement.credit for judgement in judgements)
