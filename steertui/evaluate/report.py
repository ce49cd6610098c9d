"""Write a confirmation as a folder: a Markdown report, its figures, and every reply."""

from collections.abc import Iterable
from pathlib import Path

import msgspec

from steertui.common import files
from steertui.common.text import fenced, markdown_table
from steertui.evaluate import figures, summary
from steertui.evaluate.confirm import Confirmation
from steertui.evaluate.runs import Tuning
from steertui.evaluate.trial_runner import ScoredSample
from steertui.model.catalog import short_name

TITLE = "# steertui confirmation"


def check_free(folder: Path) -> None:
    names = ("report.md", "replies.jsonl", "confirmation.png", "tuning.png")
    files.check_report_folder(folder, names, lambda text: text.startswith(TITLE.encode()), "report")


def write_report(found: Confirmation, tuning: Tuning, folder: Path) -> Path:
    figures.lanes(found, folder / "confirmation.png")
    figures.search(tuning, folder / "tuning.png")
    write_replies(((lane, it) for lane, replies in found.replies.items() for it in replies), folder / "replies.jsonl")
    files.export(folder / "report.md", _markdown(found, tuning).encode())
    return folder / "report.md"


def write_replies(replies: Iterable[tuple[str, ScoredSample]], path: Path) -> None:
    lines = [
        {
            "lane": lane,
            **msgspec.to_builtins(it.sample.trial),
            **({"thinking": it.sample.thinking, "thinking_score": it.thinking_score} if it.sample.thinking else {}),
            "answer": it.sample.answer,
            "trait": round(it.trait, 4),
            "fluent": it.sample.fluent,
            "capped": it.sample.capped,
        }
        for lane, it in replies
    ]
    files.export(path, msgspec.json.Encoder().encode_lines(lines))


def _markdown(found: Confirmation, tuning: Tuning) -> str:
    goal, setup, options = found.goal, found.setup, found.goal.options
    scorer = (
        goal.scorer.model_dump_json(exclude_none=True, exclude={"judge": {"url"}}) if goal.scorer else "the concept's"
    )
    facts = [
        f"Goal {goal.name}: {summary.heading(found)}",
        f"{short_name(setup.model)} at {setup.revision[:12]}, {setup.device} ({setup.processor}), {setup.precision}",
        f"Greedy, scope {options.scope}, at most {options.max_tokens} tokens, {options.penalties()}",
        f"System prompt: {options.system or '(none)'}",
        f"Scorer: {scorer}",
        f"Added in the asked lane: {goal.asking('').strip()}",
    ]
    blocks = [
        TITLE,
        fenced("\n".join(facts)),
        f"**{summary.outcome(found)}**",
        summary.verdict(found),
        markdown_table(summary.lane_rows(found)),
        "A reply that isn't fluent scores 0; *broken* counts those that lost a score by that.",
        "\n".join(f"- {line}" for line in summary.findings(found)),
        "![Each lane's score](confirmation.png)",
        "## Tuning",
        f"{len(tuning.cells)} settings, on up to {tuning.winner.prompts} other prompts.",
        "![Score by layer and by strength](tuning.png)",
        "## Replies",
        "The control is the first random direction. [replies.jsonl](replies.jsonl) has every reply of every lane.",
    ]
    for number, row in enumerate(goal.confirmation):
        shown = {lane: found.replies[lane][number] for lane in ("steered", "control", "plain")}
        lanes = (f"{lane} ({it.score:.2f}): {it.sample.answer.strip()}" for lane, it in shown.items())
        blocks.append(fenced("\n\n".join([f"> {row['prompt']}", *lanes])))
    return "\n\n".join(blocks) + "\n"
