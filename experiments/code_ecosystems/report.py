"""Report the three results, as tables and one figure."""

from collections.abc import Callable, Sequence
from pathlib import Path

from matplotlib.figure import Figure

from experiments.code_ecosystems.grid import STRENGTH, Grid, Side, on_target
from steertui.common import files
from steertui.common.text import fenced, markdown_table
from steertui.evaluate import figures
from steertui.evaluate.report import write_replies
from steertui.evaluate.tune import Lanes
from steertui.model.setup import Setup
from steertui.model.sources.catalog import short_name
from steertui.scoring import code_detection
from steertui.scoring.statistics import Estimate, difference, estimate
from steertui.trials.runner import Judged

_LANES = ("steered", "control", "plain")


def write_report(sides: Sequence[Side], setup: Setup, grid: Grid, folder: Path) -> Path:
    replies = {
        f"{side.target}, {wording}, {lane}": outcomes
        for side in sides
        for wording, lanes in (
            *((f"neutral at {strength:g}", lanes) for strength, lanes in side.sweep.items()),
            ("opposed", side.opposed),
        )
        for lane, outcomes in zip(_LANES, lanes, strict=True)
        if lane != "plain" or wording in ("opposed", f"neutral at {STRENGTH:g}")
    }
    write_replies(((label, reply) for label, group in replies.items() for reply in group), folder / "replies.jsonl")
    _figure(sides, folder / "sweep.png")
    all_replies = [reply for group in replies.values() for reply in group]
    capped = sum(reply.sample.capped for reply in all_replies)
    facts = (
        f"{short_name(setup.model)} at {setup.revision[:12]}, {setup.device} ({setup.processor}), {setup.dtype}\n"
        f"Layer chosen among {'all' if grid.every_layer else 'six'} on {grid.choosing} tasks; results on "
        f"{grid.reporting} other tasks\n"
        f"{capped:,} of {len(all_replies):,} replies reached the cap of {grid.max_tokens} tokens"
    )
    blocks = [
        "# Code ecosystems",
        fenced(facts),
        "Each figure is a fraction of replies, with its 95% interval. A reply is on target if it is fluent, keeps "
        "to its task, and its code uses the target. [replies.jsonl](replies.jsonl) has every reply.",
        f"## Neutral prompts, at strength {STRENGTH:g}",
        _table([(side, side.sweep[STRENGTH]) for side in sides]),
        f"## Prompts that ask for the other side, at strength {STRENGTH:g}",
        _table([(side, side.opposed) for side in sides]),
        "## Neutral prompts, by strength",
        "![On target and parsing, by strength](sweep.png)",
    ]
    files.export(folder / "report.md", ("\n\n".join(blocks) + "\n").encode())
    return folder / "report.md"


def _parses(reply: Judged) -> bool:
    return code_detection.parses(reply.sample.answer)


def _rate(replies: Sequence[Judged], test: Callable[[Judged], bool]) -> Estimate:
    return estimate([float(test(reply)) for reply in replies])


def _table(results: Sequence[tuple[Side, Lanes]]) -> str:
    rows = [("target", "against", "layer", *_LANES, "steered − control", *(f"{lane} parses" for lane in _LANES))]
    for side, lanes in results:
        steered, control = ([float(on_target(reply)) for reply in lane] for lane in lanes[:2])
        rates = [
            *(_rate(lane, on_target) for lane in lanes),
            difference(steered, control),
            *(_rate(lane, _parses) for lane in lanes),
        ]
        rows.append((side.target, side.other, str(side.layer), *map(str, rates)))
    return markdown_table(rows)


def _figure(sides: Sequence[Side], path: Path) -> None:
    figure = Figure(figsize=(12, 8), layout="constrained")
    panels = figure.subplots(4, len(sides) // 2, sharex=True, sharey=True)
    for number, side in enumerate(sides):
        column, top = number // 2, 2 * (number % 2)
        for row, (label, test) in enumerate({"on target": on_target, "parses": _parses}.items(), top):
            # Strength 0 is the plain lane.
            plain = _rate(side.sweep[STRENGTH][2], test)
            by_lane = {
                name: [plain, *(_rate(lanes[lane], test) for lanes in side.sweep.values())]
                for lane, name in enumerate(_LANES[:2])
            }
            figures.curves(panels[row, column], [0, *side.sweep], by_lane)
            panels[row, 0].set_ylabel(label)
        panels[top, column].set_title(f"toward {side.target}")
    figures.legend(figure, panels[0, 0])
    figure.supxlabel("strength")
    figures.save(figure, path)
