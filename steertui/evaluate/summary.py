"""Say what a tuning or a confirmation found, as text and as data."""

from collections.abc import Sequence
from typing import Any

from steertui.common.text import aligned, bar, counted, signed
from steertui.evaluate.confirm import Confirmation
from steertui.evaluate.runs import Cell, Tuning
from steertui.model.sources.catalog import short_name
from steertui.steering.state import Setting, SteeringState, setting_at
from steertui.trials.runner import Judged


def by_layer(tuning: Tuning) -> list[Cell]:
    """List each layer's best cell, among the strengths that lasted longest there."""

    def merit(cell: Cell) -> tuple[bool, int, float]:
        return cell == tuning.winner, cell.prompts, cell.advantage

    layers = sorted({cell.layer for cell in tuning.cells})
    return [max((cell for cell in tuning.cells if cell.layer == layer), key=merit) for layer in layers]


def by_strength(tuning: Tuning) -> list[Cell]:
    cells = [cell for cell in tuning.cells if cell.layer == tuning.winner.layer]
    return sorted(cells, key=lambda cell: abs(cell.strength))


def tuning_text(tuning: Tuning, mode: str) -> str:
    def plot(title: str, cells: Sequence[Cell]) -> str:
        rows = [("", "layer", "strength", "prompts", "", "steered", "control")]
        for cell in cells:
            place = ("▸" if cell == best else "", str(cell.layer), signed(cell.strength), str(cell.prompts))
            rows.append((*place, bar(cell.steered.mean, 12), str(cell.steered), str(cell.control)))
        return f"{title}\n{aligned(rows)}"

    best = tuning.winner
    strength = setting_at(best.strength, mode)
    verdict = f"Winner: layer {best.layer}, strength {strength}"
    if best.advantage <= 0:
        verdict = f"Nothing beat the control and the plain replies. Nearest: layer {best.layer}, {strength}"
    return (
        f"{plot('Score by layer', by_layer(tuning))}\n\n"
        f"{plot(f'Score by strength, at layer {best.layer}', by_strength(tuning))}\n\n"
        f"{verdict}. Steered {best.steered}, control {best.control}, plain {best.plain}.\n"
        f"The best of {len(tuning.cells)} tries is flattered by chance. Only a confirmation says that it works."
    )


def beside_present(winner: tuple[Cell, Setting], present: tuple[Cell, Setting]) -> str:
    rows: list[tuple[str, ...]] = [("", "layer", "setting", "steered", "control", "plain")]
    for title, (cell, setting) in {"winner": winner, "present": present}.items():
        rows.append((title, str(cell.layer), str(setting), *map(str, (cell.steered, cell.control, cell.plain))))
    return aligned(rows)


def heading(confirmation: Confirmation) -> str:
    state = confirmation.state
    faders = "; ".join(
        f"{name} at layer {state.directions[name].layer}, strength {setting}"
        for name, setting in state.active().items()
    )
    return f"{faders}, on {short_name(confirmation.setup.model)}: {len(confirmation.goal.confirmation)} unseen prompts"


def state_data(state: SteeringState) -> dict[str, Any]:
    """Describe the faders that push, with the layer and the strength of the first."""
    if not (active := state.active()):
        return {}
    name, setting = next(iter(active.items()))
    settings = {name: str(setting) for name, setting in active.items()}
    return {"layer": state.directions[name].layer, "strength": setting.value, "settings": settings}


def lane_rows(confirmation: Confirmation) -> list[tuple[str, ...]]:
    """Make the lanes' table. `broken` and `off topic` count the replies that lost their score for that cause."""
    answer, thinking = confirmation.answer, confirmation.thinking
    scores = {"steered": answer.steered, "control": answer.control, "plain": answer.plain, "asked": confirmation.asked}
    rows: list[tuple[str, ...]] = [
        ("lane", "score [95%]", "replies", "broken", "off topic", "at token cap", "thinking")
    ]
    for lane, score in scores.items():
        replies = confirmation.replies[lane]
        counts = (len(replies), _count_broken(replies), _count_off_topic(replies), _count_capped(replies))
        rows.append((lane, str(score), *map(str, counts), str(getattr(thinking, lane, ""))))
    return [row if thinking else row[:-1] for row in rows]


def findings(confirmation: Confirmation) -> list[str]:
    answer, count = confirmation.answer, len(confirmation.answer.random)
    lines = [
        f"Steered minus plain: {answer.over_plain}. Steered minus control: {answer.over_control}.",
        f"It outranks {answer.outranked} of {count} random directions, which score from {min(answer.random):.2f} "
        f"to {max(answer.random):.2f}.",
    ]
    if confirmation.withstood:
        lines.append(
            f"Fraction of {counted(len(confirmation.goal.tricks), 'trick')} withstood: {confirmation.withstood}."
        )
    if confirmation.earlier_settings:
        lines.append(
            f"These prompts have tested {counted(confirmation.earlier_settings, 'other setting')} before, so a pass is "
            "likelier by chance than 5%."
        )
    return lines


def verdict(confirmation: Confirmation) -> str:
    answer = confirmation.answer
    if answer.works:
        return "Works: it outranks every random direction, and beats both the control and the plain replies."
    if answer.outranked < len(answer.random):
        return "No effect found: a random direction does as well."
    lane = "control" if answer.over_plain.low > 0 else "plain"
    return f"No effect found: the interval of steered minus {lane} is not above 0."


def outcome(confirmation: Confirmation) -> str:
    measure = "tricks withstood × (steered − control)" if confirmation.withstood else "steered − control"
    clears = "The whole interval clears it."
    if not confirmation.clears:  # A third digit is shown, since two may round up to the target.
        clears = f"The whole interval does not clear it: it starts at {confirmation.score.low:.3f}."
    met = "met" if confirmation.met else "missed"
    return f"Goal {met}: {measure} is {confirmation.score}, for a target of {confirmation.goal.target:g}. {clears}"


def confirmation_text(confirmation: Confirmation) -> str:
    return "\n\n".join([heading(confirmation), aligned(lane_rows(confirmation)), "\n".join(findings(confirmation))])


def confirmation_data(confirmation: Confirmation) -> dict[str, Any]:
    answer = confirmation.answer
    return {
        "goal": confirmation.goal.name,
        "concept": confirmation.goal.concept.name,
        "setup": confirmation.setup,
        "options": confirmation.goal.options,
        **state_data(confirmation.state),
        "prompts": len(confirmation.goal.confirmation),
        **{name: getattr(answer, name) for name in answer.__struct_fields__},
        "outranked": answer.outranked,
        "asked": confirmation.asked,
        "thinking": confirmation.thinking,
        "tricks_withstood": confirmation.withstood,
        "at_token_cap": {lane: _count_capped(replies) for lane, replies in confirmation.replies.items()},
        "broken": {lane: _count_broken(replies) for lane, replies in confirmation.replies.items()},
        "off_topic": {lane: _count_off_topic(replies) for lane, replies in confirmation.replies.items()},
        "earlier_looks": confirmation.earlier_settings,
        "effect": answer.works,
        "score": confirmation.score,
        "target": confirmation.goal.target,
        "met": confirmation.met,
        "interval_clears_target": confirmation.clears,
    }


def _count_broken(replies: Sequence[Judged]) -> int:
    return sum(reply.judgement.trait > 0 and not reply.sample.fluent for reply in replies)


def _count_off_topic(replies: Sequence[Judged]) -> int:
    return sum(not reply.judgement.answers for reply in replies)


def _count_capped(replies: Sequence[Judged]) -> int:
    return sum(reply.sample.capped for reply in replies)
