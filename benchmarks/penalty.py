"""Measure what the loop guard cures under a strong push, and what it costs."""

from statistics import fmean

from benchmarks.common import PROMPTS, runtime_with
from steertui.common.jobs import run_to_end
from steertui.engine import completions
from steertui.engine.options import Options
from steertui.model.setup import LoadOptions
from steertui.scoring.fluency import WINDOW, breakdown
from steertui.steering import pushes
from steertui.steering.state import Setting

PENALTIES = (1.0, 1.05, 1.1, 1.15, 1.2, 1.3)
STRENGTHS = (("joy", -2.5), ("joy", 3.0), ("poetic", 2.5))
TOKENS = 96


def run(model: str) -> None:
    runtime = runtime_with(LoadOptions(model), *(name for name, _ in STRENGTHS))
    state, prompts = runtime.steering.state, [runtime.model.chat.prompt(prompt) for prompt in PROMPTS]
    steered = [pushes.steered(state.with_settings({name: Setting(strength)})) for name, strength in STRENGTHS]
    requests = [completions.CompletionRequest(prompt, push, shadow=True) for push in steered for prompt in prompts]
    print("| loop guard | steered replies that loop | that break up | their mean surprise |\n|---|---|---|---|")
    for penalty in PENALTIES:
        options = Options(max_tokens=TOKENS, loop_guard=penalty)
        pushed = run_to_end(completions.complete(runtime.model, requests, options))
        faults = [breakdown(reply.text, reply.tokens[-WINDOW:], reply.surprise[-WINDOW:]) for reply in pushed]
        cost = fmean(nats for reply in pushed for nats in reply.surprise)
        loops, salads = faults.count("loop"), faults.count("salad")
        print(f"| {penalty} | {loops} of {len(pushed)} | {salads} | {cost:.2f} |", flush=True)
