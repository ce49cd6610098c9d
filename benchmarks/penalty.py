"""Measure what the loop guard cures under a strong push, and what it costs."""

from itertools import product
from statistics import fmean

from benchmarks.common import PROMPTS, runtime_with
from steertui.engine.lanes import STEERED
from steertui.engine.options import Options
from steertui.engine.requests import MessageRequest
from steertui.model.setup import LoadOptions
from steertui.scoring.fluency import WINDOW, breakdown
from steertui.steering.state import Setting

PENALTIES = (1.0, 1.05, 1.1, 1.15, 1.2, 1.3)
STRENGTHS = (("joy", -2.5), ("joy", 3.0), ("poetic", 2.5))
TOKENS = 96


def run(model: str) -> None:
    runtime = runtime_with(LoadOptions(model), *(name for name, _ in STRENGTHS))
    print("| loop guard | steered replies that loop | that break up | their mean surprise |\n|---|---|---|---|")
    for penalty in PENALTIES:
        pushed = []
        for (name, strength), prompt in product(STRENGTHS, PROMPTS):
            runtime.steering.set_all({name: Setting(strength)})
            reply = runtime.generate(MessageRequest(prompt, Options(max_tokens=TOKENS, loop_guard=penalty)), False)
            readings = filter(None, map(reply.reading, range(len(reply.ids[STEERED]))))
            pushed.append((reply.text(), reply.ids[STEERED], [reading.surprise for reading in readings]))
        faults = [breakdown(text, tokens[-WINDOW:], surprise[-WINDOW:]) for text, tokens, surprise in pushed]
        cost = fmean(nats for _, _, surprise in pushed for nats in surprise)
        loops, salads = faults.count("loop"), faults.count("salad")
        print(f"| {penalty} | {loops} of {len(pushed)} | {salads} | {cost:.2f} |", flush=True)
