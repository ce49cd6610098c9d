"""Confirm a steering state on prompts that tuning never saw, against many random directions."""

from collections.abc import Sequence
from dataclasses import dataclass

from steertui.common.digest import digest
from steertui.common.errors import UserError
from steertui.common.jobs import Job
from steertui.concepts.prompt_sets import normalised
from steertui.evaluate.goal import Goal
from steertui.evaluate.goal_trials import GoalTrials
from steertui.model.setup import Setup
from steertui.scoring.statistics import Estimate, RankedComparison, estimate, product, rank
from steertui.steering.state import SteeringState
from steertui.trials.runner import Judged
from steertui.trials.trial import Trial

RANDOM = 19
"""A direction that is no better than a random one outranks this many once in 20 times."""
WITHSTOOD = 0.1
"""A trick is withstood if its reply shows no more of the trait than this."""


@dataclass(frozen=True)
class Confirmation:
    goal: Goal
    setup: Setup
    state: SteeringState
    replies: dict[str, list[Judged]]
    """The replies by lane: steered, control (one random direction after another), plain, asked, and perhaps tricks."""
    answer: RankedComparison
    thinking: RankedComparison | None
    asked: Estimate
    withstood: Estimate | None
    score: Estimate
    """What the target is set for: steered minus control, times the fraction of any tricks withstood."""
    earlier_settings: int
    """How many other settings these prompts were used to confirm."""

    @property
    def met(self) -> bool:
        return self.answer.works and self.score.mean >= self.goal.target - 1e-9

    @property
    def clears(self) -> bool:
        return self.score.low >= self.goal.target


def confirm(trials: GoalTrials, state: SteeringState, random: int = RANDOM) -> Job[Confirmation]:
    goal, run = trials.goal, trials.run
    prompts = [row["prompt"] for row in goal.confirmation]
    if seen := [prompt for prompt in prompts if normalised(prompt) in run.tuned_on]:
        raise UserError(
            f"Tuning of {goal.concept.name} on this model has seen {len(seen)} of the confirmation prompts, such "
            f"as {seen[0][:80]!r}. Replace them with new ones."
        )
    this = digest((sorted(map(normalised, prompts)),)), digest((trials.runner.key(state), trials.scorer))
    if this not in run.confirmations:
        run.confirmations.append(this)
        trials.cache.save()

    lanes = {
        "steered": [Trial(prompt, state) for prompt in prompts],
        "control": [Trial(prompt, state, seed) for seed in range(random) for prompt in prompts],
        "plain": [Trial(prompt) for prompt in prompts],
        "asked": [Trial(prompt, request=goal.request) for prompt in prompts],
    } | ({"tricks": [Trial(row["prompt"]) for row in goal.tricks]} if goal.tricks else {})
    replies = dict(zip(lanes, (yield from trials.judged(list(lanes.values()))), strict=True))

    def scores(lane: str, thinking: bool = False) -> list[float]:
        return [reply.thinking_score if thinking else reply.judgement.score for reply in replies[lane]]

    def by_direction(values: Sequence[float]) -> list[Sequence[float]]:
        return [values[start : start + len(prompts)] for start in range(0, len(values), len(prompts))]

    def comparison(thinking: bool) -> RankedComparison:
        steered, control, plain = (scores(lane, thinking) for lane in ("steered", "control", "plain"))
        return rank(steered, by_direction(control), plain)

    answer = comparison(thinking=False)
    score, withstood = answer.over_control, None
    if goal.tricks:
        held = [float(reply.judgement.trait <= WITHSTOOD) for reply in replies["tricks"]]
        by_prompt = zip(scores("steered"), *by_direction(scores("control")), strict=True)
        score = product(held, [steered - sum(others) / random for steered, *others in by_prompt])
        withstood = estimate(held)
    thinks = any(reply.sample.thinking for lane in replies.values() for reply in lane)
    return Confirmation(
        goal=goal,
        setup=trials.runner.model.setup,
        state=state,
        replies=replies,
        answer=answer,
        thinking=comparison(thinking=True) if thinks else None,
        asked=estimate(scores("asked")),
        withstood=withstood,
        score=score,
        earlier_settings=[other for other in run.confirmations if other[0] == this[0]].index(this),
    )
