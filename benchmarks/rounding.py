"""How far rounding moves a token's score: float32 replies, verified in 16 bits."""

from benchmarks.common import PROMPTS, bench_with, write
from steertui.engine.hooks import load_steerable
from steertui.engine.options import DEFAULTS
from steertui.engine.requests import Ask
from steertui.engine.state import Setting
from steertui.model.setup import Choice
from steertui.sessions.verify import verify
from steertui.work import finish


def run(model: str) -> None:
    bench = bench_with(Choice(model, dtype="float32"), "joy")
    replies = [
        write(bench, Ask(it, DEFAULTS.changed(max_tokens=64), moves={0: {"joy": Setting()}, 20: {"joy": Setting(2)}}))
        for it in PROMPTS
    ]
    tokens = sum(len(ids) for reply in replies for ids in reply.ids)
    for dtype in ("float16", "bfloat16"):
        other = load_steerable(Choice(model, dtype=dtype))
        transcript = bench.conversation.transcript
        findings = [found for reply in replies for found in finish(verify(other, transcript, reply))]
        margins = [found.margin for found in findings if found.near_tie]
        print(f"{dtype}: {len(findings) - len(margins)} tokens or readings are past the tolerance")
        print(f"{dtype}: {len(margins)} of {tokens:,} tokens flip, by {max(margins, default=0):.3f} logits at most")
