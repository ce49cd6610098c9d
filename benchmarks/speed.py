"""All lanes, logged, against one reply from transformers' `generate` with a forward hook."""

import statistics
import time
from collections.abc import Callable
from typing import Any

import torch
import transformers

from benchmarks.common import PROMPTS, bench_with, spread, write
from steertui.engine import pushes
from steertui.engine.options import Options
from steertui.engine.requests import Ask
from steertui.engine.state import Setting
from steertui.model import layers
from steertui.model.setup import Choice

TOKENS = 64
RUNS = 5


def run(model: str) -> None:
    bench = bench_with(Choice(model), "joy")
    bench.steering.set({"joy": Setting(1.0)})
    setup, options = bench.model.setup, Options(max_tokens=TOKENS)
    prompt = torch.tensor([bench.model.chat.prompt(PROMPTS[0])], device=setup.device)
    ((layer, vector),) = pushes.steered(bench.steering.state).items()

    def peer(dtype: torch.dtype) -> Callable[[], int]:
        network: Any = transformers.AutoModelForCausalLM.from_pretrained(
            setup.model, dtype=dtype, device_map=setup.device
        )
        push = torch.from_numpy(vector).to(setup.device, dtype)
        layers.find(network, len(bench.model.layers))[layer].register_forward_hook(
            lambda module, inputs, hidden: hidden + push if hidden.shape[1] == 1 else hidden
        )
        how = {"min_new_tokens": TOKENS, "max_new_tokens": TOKENS, "repetition_penalty": options.repetition_penalty}
        return lambda: int(network.generate(prompt, do_sample=False, **how).shape[1] - prompt.shape[1])

    ours = f"steertui, three lanes and the shadow, {setup.dtype}"
    contestants = {
        ours: lambda: len(write(bench, Ask(PROMPTS[0], options)).tokens),
        "generate with a hook, one reply, float32": peer(torch.float32),
        "generate with a hook, one reply, bfloat16": peer(torch.bfloat16),
    }
    speeds: dict[str, list[float]] = {name: [] for name in contestants}
    for _ in range(RUNS + 1):
        for name, contestant in contestants.items():
            began = time.perf_counter()
            tokens = contestant()
            speeds[name].append(tokens / (time.perf_counter() - began))
    print(f"{setup.model} on {setup.processor}, {setup.threads} threads, {setup.kernel} kernel")
    print(f"{TOKENS} tokens with their prefill; {RUNS} interleaved runs after a warm-up")
    for name, (_, *runs) in speeds.items():
        ratio = statistics.median(runs) / statistics.median(speeds[ours][1:])
        print(f"{name}: {spread(runs, 'tok/s')}" + f"; steertui takes {ratio:.2f} of its time" * (name != ours))
