"""Write a confirmation as a folder: a Markdown report, its figures, and every reply."""

from collections.abc import Iterable
from pathlib import Path

import msgspec

from steertui.common import files
from steertui.common.text import fenced, markdown_table
from steertui.evaluate import figures, summary
from steertui.evaluate.confirm import Confirmation
from steertui.evaluate.runs import Tuning
from steertui.model.sources.catalog import short_name
from steertui.trials.runner import Judged

TITLE = "# steertui confirmation"


def check_folder(folder: Path) -> None:
    names = ("report.md", "replies.jsonl", "confirmation.png", "tuning.png")
    files.check_report_folder(folder, names, lambda text: text.startswith(TITLE.encode()), "report")


def write_report(confirmation: Confirmation, tuning: Tuning | None, folder: Path) -> Path:
    figures.lanes(confirmation, folder / "confirmation.png")
    if tuning:
        figures.search(tuning, folder / "tuning.png")
    with_lanes = ((lane, reply) for lane, replies in confirmation.replies.items() for reply in replies)
    write_replies(with_lanes, folder / "replies.jsonl")
    files.export(folder / "report.md", _markdown(confirmation, tuning).encode())
    return folder / "report.md"


def write_replies(replies: Iterable[tuple[str, Judged]], path: Path) -> None:
    lines = []
    for lane, reply in replies:
        sample = reply.sample
        line = {"lane": lane, **msgspec.to_builtins(sample.case), **summary.state_data(reply.trial.state)}
        if sample.thinking:
            line.update(thinking=sample.thinking, thinking_score=reply.thinking_score)
        line.update(
            answer=sample.answer, trait=round(reply.judgement.trait, 4), fluent=sample.fluent, capped=sample.capped
        )
        if not reply.judgement.answers:
            line.update(off_topic=True)
        lines.append(line)
    files.export(path, msgspec.json.Encoder().encode_lines(lines))


def _markdown(confirmation: Confirmation, tuning: Tuning | None) -> str:
    goal, setup, options = confirmation.goal, confirmation.setup, confirmation.goal.options
    scorer = goal.scorer and goal.scorer.model_dump_json(exclude_none=True, exclude={"judge": {"url"}})
    facts = [
        f"Goal {goal.name}: {summary.heading(confirmation)}",
        f"{short_name(setup.model)} at {setup.revision[:12]}, {setup.device} ({setup.processor}), {setup.precision}",
        f"Greedy, scope {options.scope}, at most {options.max_tokens} tokens, {options.penalties()}",
        f"System prompt: {options.system or '(none)'}",
        f"Scorer: {scorer}" if scorer else "Scorer: the concept's",
        f"Added in the asked lane: {goal.request}",
    ]
    blocks = [
        TITLE,
        fenced("\n".join(facts)),
        f"**{summary.outcome(confirmation)}**",
        summary.verdict(confirmation),
        markdown_table(summary.lane_rows(confirmation)),
        "*Broken* and *off topic* count the replies that scored 0 for that cause.",
        "\n".join(f"- {line}" for line in summary.findings(confirmation)),
        "![Each lane's score](confirmation.png)",
    ]
    if tuning:
        tried = f"{len(tuning.cells)} settings, on up to {tuning.winner.prompts} other prompts."
        blocks += ["## Tuning", tried, "![Score by layer and by strength](tuning.png)"]
    blocks += [
        "## Replies",
        "The control is the first random direction. [replies.jsonl](replies.jsonl) has every reply of every lane.",
    ]
    for number, row in enumerate(goal.confirmation):
        shown = {lane: confirmation.replies[lane][number] for lane in ("steered", "control", "plain")}
        lanes = (
            f"{lane} ({reply.judgement.score:.2f}): {reply.sample.answer.strip()}" for lane, reply in shown.items()
        )
        blocks.append(fenced("\n\n".join([f"> {row['prompt']}", *lanes])))
    return "\n\n".join(blocks) + "\n"
