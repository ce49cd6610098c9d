"""The figures of a report, as PNG files."""

import io
from collections.abc import Mapping, Sequence
from pathlib import Path

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from steertui.common import files
from steertui.evaluate import summary
from steertui.evaluate.confirm import Confirmation
from steertui.evaluate.runs import Tuning
from steertui.scoring.statistics import Estimate

STEERED_COLOUR, PLAIN_COLOUR = "#2b5fd9", "#1e2230"
_STYLES = {
    "steered": (STEERED_COLOUR, "o"),
    "probe": (STEERED_COLOUR, "o"),
    "control": ("#8b93a7", "s"),
    "plain": (PLAIN_COLOUR, "^"),
    "asked": ("#a35c00", "D"),
}


def lanes(confirmation: Confirmation, path: Path) -> None:
    figure = Figure(figsize=(6, 3), layout="constrained")
    axes, answer = figure.subplots(), confirmation.answer
    scores = {"steered": answer.steered, "control": answer.control, "plain": answer.plain, "asked": confirmation.asked}
    for position, (lane, score) in enumerate(scores.items()):
        curve(axes, lane, [position], [score])
    spread = [1.1 + 0.3 * number / len(answer.random) for number in range(len(answer.random))]
    axes.plot(spread, answer.random, ".", color=_STYLES["control"][0])
    axes.set_xticks(range(len(scores)), ["steered", "control\n(a dot per random direction)", "plain", "asked"])
    axes.set(xlim=(-0.5, len(scores) - 0.5), ylabel="score, with 95% interval")
    save(figure, path)


def search(tuning: Tuning, path: Path) -> None:
    figure = Figure(figsize=(8, 3), layout="constrained")
    left, right = figure.subplots(1, 2, sharey=True)
    panels = [(left, "layer", summary.by_layer(tuning)), (right, "strength", summary.by_strength(tuning))]
    for axes, along, cells in panels:
        by_lane = {"steered": [cell.steered for cell in cells], "control": [cell.control for cell in cells]}
        curves(axes, [getattr(cell, along) for cell in cells], by_lane)
        axes.axvline(getattr(tuning.winner, along), color="#00000030", linestyle=":")
    left.set(xlabel="layer, at its best strength", ylabel="score on the tuning prompts")
    right.set(xlabel=f"strength, at layer {tuning.winner.layer}")
    legend(figure, right)
    save(figure, path)


def curves(axes: Axes, places: Sequence[float], by_lane: Mapping[str, Sequence[Estimate]]) -> None:
    for lane, scores in by_lane.items():
        curve(axes, lane, places, scores)


def curve(axes: Axes, lane: str, places: Sequence[float], scores: Sequence[Estimate]) -> None:
    colour, marker = _STYLES[lane]
    axes.plot(places, [score.mean for score in scores], color=colour, marker=marker, label=lane)
    axes.vlines(places, [score.low for score in scores], [score.high for score in scores], color=colour, alpha=0.4)
    axes.set_ylim(-0.05, 1.05)
    axes.spines[["top", "right"]].set_visible(False)


def legend(figure: Figure, axes: Axes, columns: int = 2) -> None:
    """Put the legend above the panels, where it hides no curve."""
    figure.legend(*axes.get_legend_handles_labels(), loc="outside upper right", ncols=columns, frameon=False)


def save(figure: Figure, path: Path) -> None:
    files.export(path, png(figure))


def png(figure: Figure) -> bytes:
    image = io.BytesIO()
    figure.savefig(image, format="png", dpi=110)
    return image.getvalue()
