"""What the loop guard cures under a strong push, and what it costs."""

from statistics import fmean

from benchmarks.common import PROMPTS, bench_with
from steertui.engine import pushes, trials
from steertui.engine.options import Options
from steertui.engine.state import Setting
from steertui.evaluate.fluency import WINDOW, breakdown
from steertui.model.setup import Choice
from steertui.work import finish

PENALTIES = (1.0, 1.05, 1.1, 1.15, 1.2, 1.3)
STRENGTHS = (("joy", -2.5), ("joy", 3.0), ("poetic", 2.5))
TOKENS = 96


def run(model: str) -> None:
    bench = bench_with(Choice(model), *(name for name, _ in STRENGTHS))
    state, prompts = bench.steering.state, [bench.model.chat.prompt(it) for it in PROMPTS]
    steered = [pushes.steered(state.with_settings({name: Setting(it)})) for name, it in STRENGTHS]
    some = [trials.Trial(prompt, push, shadow=True) for push in steered for prompt in prompts]
    print("| loop guard | steered replies that loop | that break up | their mean surprise |\n|---|---|---|---|")
    for penalty in PENALTIES:
        pushed = finish(trials.run(bench.model, some, Options(max_tokens=TOKENS, loop_guard=penalty)))
        faults = [breakdown(it.text, it.tokens[-WINDOW:], it.surprise[-WINDOW:]) for it in pushed]
        cost = fmean(nats for it in pushed for nats in it.surprise)
        print(
            f"| {penalty} | {faults.count('loop')} of {len(pushed)} | {faults.count('salad')} | {cost:.2f} |",
            flush=True,
        )
