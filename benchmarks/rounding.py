"""Measure how far rounding moves a token's score, by verifying float32 replies in 16 bits."""

from benchmarks.common import PROMPTS, runtime_with
from steertui.common.jobs import run_to_end
from steertui.engine.options import DEFAULTS
from steertui.engine.requests import MessageRequest
from steertui.model.setup import LoadOptions
from steertui.runtime.steerable_model import load_model
from steertui.sessions.verify import verify
from steertui.steering.state import Setting


def run(model: str) -> None:
    runtime = runtime_with(LoadOptions(model, dtype="float32"), "joy")
    options = DEFAULTS.changed(max_tokens=64)
    moves = {0: {"joy": Setting()}, 20: {"joy": Setting(2)}}
    replies = [runtime.generate(MessageRequest(prompt, options, moves=moves)) for prompt in PROMPTS]
    tokens = sum(len(ids) for reply in replies for ids in reply.ids)
    for dtype in ("float16", "bfloat16"):
        other = load_model(LoadOptions(model, dtype=dtype))
        transcript = runtime.conversation.transcript
        findings = [finding for reply in replies for finding in run_to_end(verify(other, transcript, reply))]
        margins = [finding.margin for finding in findings if finding.near_tie]
        print(f"{dtype}: {len(findings) - len(margins)} tokens or readings are past the tolerance")
        print(f"{dtype}: {len(margins)} of {tokens:,} tokens flip, by {max(margins, default=0):.3f} logits at most")
