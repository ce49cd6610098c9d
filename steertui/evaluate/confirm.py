"""Test one layer and strength on prompts that tuning never saw, against many random directions."""

from collections.abc import Sequence
from dataclasses import dataclass

from steertui.directions.cases import Case
from steertui.directions.questions import gist
from steertui.errors import UserError
from steertui.evaluate.goal import Goal
from steertui.evaluate.lab import Lab, Outcome, digest
from steertui.evaluate.statistics import Comparison, Estimate, compare, estimate, product
from steertui.model.setup import Setup
from steertui.work import Work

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
    replies: dict[str, list[Outcome]]
    """By lane: steered, control (all of one random direction, then the next), plain, asked, and perhaps tricks."""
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


def confirm(lab: Lab, layer: int, strength: float, random: int = RANDOM) -> Work[Confirmation]:
    goal, run = lab.goal, lab.run
    prompts = [row["prompt"] for row in goal.confirmation]
    if seen := [prompt for prompt in prompts if gist(prompt) in run.tuned_on]:
        raise UserError(
            f"Tuning of {goal.concept.name} on this model has seen {len(seen)} of the confirmation prompts, such "
            f"as {seen[0][:80]!r}. Replace them with new ones."
        )
    look = digest(sorted(map(gist, prompts))), digest(lab.conditions, lab.scorer, layer, strength)
    if look not in run.looks:
        run.looks.append(look)
        lab.save()

    lanes = {
        "steered": [Case(prompt, layer, strength) for prompt in prompts],
        "control": [Case(prompt, layer, strength, seed) for seed in range(random) for prompt in prompts],
        "plain": [Case(prompt) for prompt in prompts],
        "asked": [Case(goal.asking(prompt)) for prompt in prompts],
        "tricks": [Case(row["prompt"]) for row in goal.tricks],
    }
    found = yield from lab.outcomes([case for cases in lanes.values() for case in cases])
    replies = {lane: [found[case] for case in cases] for lane, cases in lanes.items() if cases}

    def scores(lane: str, thinking: bool = False) -> list[float]:
        return [it.thinking_score if thinking else it.score for it in replies[lane]]

    def by_direction(values: Sequence[float]) -> list[Sequence[float]]:
        return [values[at : at + len(prompts)] for at in range(0, len(values), len(prompts))]

    def comparison(thinking: bool) -> Comparison:
        return compare(
            scores("steered", thinking), by_direction(scores("control", thinking)), scores("plain", thinking)
        )

    answer = comparison(thinking=False)
    score, withstood = answer.over_control, None
    if goal.tricks:
        held = [float(it.trait <= WITHSTOOD) for it in replies["tricks"]]
        by_prompt = zip(scores("steered"), *by_direction(scores("control")), strict=True)
        score = product(held, [steered - sum(others) / random for steered, *others in by_prompt])
        withstood = estimate(held)
    return Confirmation(
        goal=goal,
        setup=lab.model.setup,
        layer=layer,
        strength=strength,
        replies=replies,
        answer=answer,
        thinking=comparison(thinking=True) if any(it.note.thinking for it in found.values()) else None,
        asked=estimate(scores("asked")),
        withstood=withstood,
        score=score,
        earlier_looks=[it for it in run.looks if it[0] == look[0]].index(look),
    )
