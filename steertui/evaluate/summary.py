"""Say what a tuning or a confirmation found, as text and as data."""

from collections.abc import Callable, Sequence
from typing import Any

from steertui.common.text import aligned, bar, counted, signed
from steertui.evaluate.confirm import Confirmation
from steertui.evaluate.runs import Cell, Tuning
from steertui.evaluate.trial_runner import ScoredSample
from steertui.model.catalog import short_name


def by_layer(tuning: Tuning) -> list[Cell]:
    """At each layer, the best of the strengths that lasted longest."""

    def merit(cell: Cell) -> tuple[bool, int, float]:
        return cell == tuning.winner, cell.prompts, cell.gain

    layers = sorted({cell.layer for cell in tuning.cells})
    return [max((cell for cell in tuning.cells if cell.layer == layer), key=merit) for layer in layers]


def by_strength(tuning: Tuning) -> list[Cell]:
    return sorted((it for it in tuning.cells if it.layer == tuning.winner.layer), key=lambda it: abs(it.strength))


def tuning_text(tuning: Tuning) -> str:
    def plot(title: str, cells: Sequence[Cell]) -> str:
        rows = [("", "layer", "strength", "prompts", "", "steered", "control")]
        for it in cells:
            place = (str(it.layer), signed(it.strength), str(it.prompts))
            rows.append(("▸" * (it == best), *place, bar(it.steered.mean, 12), str(it.steered), str(it.control)))
        return f"{title}\n{aligned(rows)}"

    best = tuning.winner
    verdict = f"Winner: layer {best.layer}, strength {signed(best.strength)}"
    if best.gain <= 0:
        verdict = (
            f"Nothing beat the control and the plain replies. Nearest: layer {best.layer}, {signed(best.strength)}"
        )
    return "\n\n".join(
        [
            plot("Score by layer", by_layer(tuning)),
            plot(f"Score by strength, at layer {best.layer}", by_strength(tuning)),
            f"{verdict}. Steered {best.steered}, control {best.control}, plain {best.plain}.\n"
            f"The best of {len(tuning.cells)} tries is flattered by chance. Only a confirmation says that it works.",
        ]
    )


def heading(found: Confirmation) -> str:
    return (
        f"{found.goal.concept.name} at layer {found.layer}, strength {signed(found.strength)}, on "
        f"{short_name(found.setup.model)}: {len(found.goal.confirmation)} unseen prompts"
    )


def lane_rows(found: Confirmation) -> list[tuple[str, ...]]:
    """A reply that isn't fluent scores 0. `broken` counts those that lost a score by that."""
    answer, thinking = found.answer, found.thinking
    scores = {"steered": answer.steered, "control": answer.control, "plain": answer.plain, "asked": found.asked}
    rows = [("lane", "score [95%]", "replies", "broken", "at token cap", *["thinking"] * bool(thinking))]
    for lane, score in scores.items():
        replies = found.replies[lane]
        counts = (len(replies), _count(replies, _broken), _count(replies, lambda it: it.sample.capped))
        rows.append((lane, str(score), *map(str, counts), *[str(getattr(thinking, lane, ""))] * bool(thinking)))
    return rows


def findings(found: Confirmation) -> list[str]:
    answer, count = found.answer, len(found.answer.random)
    lines = [
        f"Steered minus plain: {answer.over_plain}. Steered minus control: {answer.over_control}.",
        f"It outranks {answer.outranked} of {count} random directions, which score from {min(answer.random):.2f} "
        f"to {max(answer.random):.2f}.",
    ]
    if found.withstood:
        lines.append(f"Share of {counted(len(found.goal.tricks), 'trick')} withstood: {found.withstood}.")
    if found.earlier_looks:
        lines.append(
            f"These prompts have tested {counted(found.earlier_looks, 'other setting')} before, so a pass is "
            "likelier by chance than 5%."
        )
    return lines


def verdict(found: Confirmation) -> str:
    answer = found.answer
    if answer.effect:
        return "Works: it outranks every random direction, and steered minus plain is above 0."
    if answer.outranked < len(answer.random):
        return "No effect found: a random direction does as well."
    return "No effect found: the interval of steered minus plain is not above 0."


def outcome(found: Confirmation) -> str:
    what = "tricks withstood × (steered − control)" if found.withstood else "steered − control"
    clears = "The whole interval clears it."
    if not found.clears:  # With a third digit, since two may round up to the target.
        clears = f"The whole interval does not clear it: it starts at {found.score.low:.3f}."
    met = "met" if found.met else "missed"
    return f"Goal {met}: {what} is {found.score}, for a target of {found.goal.target:g}. {clears}"


def confirmation_text(found: Confirmation) -> str:
    return "\n\n".join([heading(found), aligned(lane_rows(found)), "\n".join(findings(found))])


def confirmation_data(found: Confirmation) -> dict[str, Any]:
    answer = found.answer
    return {
        "goal": found.goal.name,
        "concept": found.goal.concept.name,
        "setup": found.setup,
        "options": found.goal.options,
        "layer": found.layer,
        "strength": found.strength,
        "prompts": len(found.goal.confirmation),
        **{name: getattr(answer, name) for name in answer.__struct_fields__},
        "outranked": answer.outranked,
        "asked": found.asked,
        "thinking": found.thinking,
        "tricks_withstood": found.withstood,
        "at_token_cap": {lane: _count(it, lambda it: it.sample.capped) for lane, it in found.replies.items()},
        "broken": {lane: _count(it, _broken) for lane, it in found.replies.items()},
        "earlier_looks": found.earlier_looks,
        "effect": answer.effect,
        "score": found.score,
        "target": found.goal.target,
        "met": found.met,
        "interval_clears_target": found.clears,
    }


def _broken(reply: ScoredSample) -> bool:
    return reply.score < reply.trait


def _count(replies: Sequence[ScoredSample], test: Callable[[ScoredSample], bool]) -> int:
    return sum(map(test, replies))
