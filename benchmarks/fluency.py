"""Compare the fluency check with the labels on the replies that one model wrote. The labels are model-made."""

from pathlib import Path

import msgspec

from steertui.common.jobs import run_to_end
from steertui.engine import completions
from steertui.engine.options import Options
from steertui.model.model import Model
from steertui.model.setup import LoadOptions
from steertui.runtime.steerable_model import load_model

REPLIES = Path(__file__).with_name("labelled_replies.jsonl")
_ROWS = 16


class LabelledReply(msgspec.Struct, frozen=True):
    split: str
    model: str
    prompt: str
    reply: str
    readable: bool


def run(model: str) -> None:
    replies = msgspec.json.Decoder(LabelledReply).decode_lines(REPLIES.read_bytes())
    if model not in (labelled := {reply.model for reply in replies}):
        raise SystemExit(f"There are labelled replies only for {', '.join(sorted(labelled))}.")
    loaded = load_model(LoadOptions(model))
    print("| replies | agrees | broken ones passed | readable ones failed |\n|---|---|---|---|")
    for split in sorted({reply.split for reply in replies if reply.model == model}):
        fluent = _fluent(loaded, [reply for reply in replies if (reply.model, reply.split) == (model, split)])
        broken = [passed for reply, passed in fluent if not reply.readable]
        readable = [not passed for reply, passed in fluent if reply.readable]
        agrees = [passed == reply.readable for reply, passed in fluent]
        counts = " | ".join(f"{sum(flags)} of {len(flags)}" for flags in (agrees, broken, readable))
        print(f"| {split} | {counts} |", flush=True)


def _fluent(model: Model, replies: list[LabelledReply]) -> list[tuple[LabelledReply, bool]]:
    """Check each reply. Those of like length share a batch, which runs as long as its longest."""
    replies = sorted(replies, key=lambda reply: len(reply.reply))
    results: list[tuple[LabelledReply, bool]] = []
    for start in range(0, len(replies), _ROWS):
        batch = replies[start : start + _ROWS]
        requests = [
            completions.CompletionRequest(model.chat.prompt(reply.prompt), given=tuple(model.chat.encode(reply.reply)))
            for reply in batch
        ]
        job = completions.check_fluency(model, requests, [reply.reply for reply in batch], Options(), _ROWS)
        results += zip(batch, run_to_end(job), strict=True)
    return results
