"""What the loop guard cures under a strong push, and what it costs."""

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
    state, prompts = runtime.steering.state, [runtime.model.chat.prompt(it) for it in PROMPTS]
    steered = [pushes.steered(state.with_settings({name: Setting(it)})) for name, it in STRENGTHS]
    some = [completions.CompletionRequest(prompt, push, shadow=True) for push in steered for prompt in prompts]
    print("| loop guard | steered replies that loop | that break up | their mean surprise |\n|---|---|---|---|")
    for penalty in PENALTIES:
        pushed = run_to_end(completions.complete(runtime.model, some, Options(max_tokens=TOKENS, loop_guard=penalty)))
        faults = [breakdown(it.text, it.tokens[-WINDOW:], it.surprise[-WINDOW:]) for it in pushed]
        cost = fmean(nats for it in pushed for nats in it.surprise)
        print(
            f"| {penalty} | {faults.count('loop')} of {len(pushed)} | {faults.count('salad')} | {cost:.2f} |",
            flush=True,
        )
