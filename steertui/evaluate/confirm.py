"""Confirm one layer and strength on prompts that tuning never saw, against many random directions."""

from collections.abc import Sequence
from dataclasses import dataclass

from steertui.common.errors import UserError
from steertui.common.jobs import Job
from steertui.concepts.prompt_sets import gist
from steertui.directions.trial import Trial
from steertui.evaluate.goal import Goal
from steertui.evaluate.trial_runner import ScoredSample, TrialRunner, digest
from steertui.model.setup import Setup
from steertui.scoring.statistics import Comparison, Estimate, compare, estimate, product

RANDOM = 19
"""A direction that is no better than a random one outranks this many once in 20 times."""
WITHSTOOD = 0.1
"""A trick is withstood if its reply shows no more of the trait than this."""


@dataclass(frozen=True)
class Confirmation:
    goal: Goal
    setup: Setup
    layer: int
    strength: float
    eased: bool
    replies: dict[str, list[ScoredSample]]
    """The replies by lane: steered, control (one random direction after another), plain, asked, and perhaps tricks."""
    answer: Comparison
    thinking: Comparison | None
    asked: Estimate
    withstood: Estimate | None
    score: Estimate
    """What the target is set for: steered minus control, times the share of any tricks withstood."""
    earlier_looks: int
    """How many other settings these prompts were used to confirm."""

    @property
    def met(self) -> bool:
        return self.answer.effect and self.score.mean >= self.goal.target - 1e-9

    @property
    def clears(self) -> bool:
        return self.score.low >= self.goal.target


def confirm(
    runner: TrialRunner, layer: int, strength: float, random: int = RANDOM, eased: bool = False
) -> Job[Confirmation]:
    goal, run = runner.goal, runner.run
    prompts = [row["prompt"] for row in goal.confirmation]
    if seen := [prompt for prompt in prompts if gist(prompt) in run.tuned_on]:
        raise UserError(
            f"Tuning of {goal.concept.name} on this model has seen {len(seen)} of the confirmation prompts, such "
            f"as {seen[0][:80]!r}. Replace them with new ones."
        )
    look = (
        digest(sorted(map(gist, prompts))),
        digest(runner.conditions, runner.scorer, layer, strength, *(["eased"] if eased else [])),
    )
    if look not in run.looks:
        run.looks.append(look)
        runner.save()

    lanes = {
        "steered": [Trial(prompt, layer, strength, eased=eased) for prompt in prompts],
        "control": [Trial(prompt, layer, strength, seed, eased) for seed in range(random) for prompt in prompts],
        "plain": [Trial(prompt) for prompt in prompts],
        "asked": [Trial(goal.asking(prompt)) for prompt in prompts],
        "tricks": [Trial(row["prompt"]) for row in goal.tricks],
    }
    outcomes = yield from runner.outcomes([trial for trials in lanes.values() for trial in trials])
    replies = {lane: [outcomes[trial] for trial in trials] for lane, trials in lanes.items() if trials}

    def scores(lane: str, thinking: bool = False) -> list[float]:
        return [reply.thinking_score if thinking else reply.score for reply in replies[lane]]

    def by_direction(values: Sequence[float]) -> list[Sequence[float]]:
        return [values[start : start + len(prompts)] for start in range(0, len(values), len(prompts))]

    def comparison(thinking: bool) -> Comparison:
        steered, control, plain = (scores(lane, thinking) for lane in ("steered", "control", "plain"))
        return compare(steered, by_direction(control), plain)

    answer = comparison(thinking=False)
    score, withstood = answer.over_control, None
    if goal.tricks:
        held = [float(reply.trait <= WITHSTOOD) for reply in replies["tricks"]]
        by_prompt = zip(scores("steered"), *by_direction(scores("control")), strict=True)
        score = product(held, [steered - sum(others) / random for steered, *others in by_prompt])
        withstood = estimate(held)
    return Confirmation(
        goal=goal,
        setup=runner.model.setup,
        layer=layer,
        strength=strength,
        eased=eased,
        replies=replies,
        answer=answer,
        thinking=comparison(thinking=True) if any(reply.sample.thinking for reply in outcomes.values()) else None,
        asked=estimate(scores("asked")),
        withstood=withstood,
        score=score,
        earlier_looks=[other for other in run.looks if other[0] == look[0]].index(look),
    )
