"""A tuning's trials as rows of a batch, against a loop over `generate` with a hook on the same trials."""

import time
from typing import Any

import torch
import transformers

from benchmarks.common import PROMPTS, bench_with
from steertui.engine.options import Options
from steertui.evaluate.goal import Goal
from steertui.evaluate.lab import open_lab
from steertui.evaluate.tune import tune
from steertui.model import layers
from steertui.model.setup import Choice
from steertui.work import finish

TOKENS = 32


def run(model: str) -> None:
    bench = bench_with(Choice(model), "pirate")
    (concept, record), loaded = bench.library.whole("pirate"), bench.model
    options, rows, count = Options(max_tokens=TOKENS), [{"prompt": it} for it in PROMPTS[:3]], len(loaded.layers)
    goal = Goal(
        "speed", concept, options, (), rows, layers=(count // 3, count // 2, 2 * count // 3), strengths=(1, 2, 3)
    )
    began = time.perf_counter()
    with open_lab(loaded, goal, record.built) as lab:
        finish(tune(lab))
    seconds, notes = time.perf_counter() - began, lab.run.notes[lab.conditions]
    ours = sum(len(note.tokens) for note in notes) / seconds
    print(f"{len(notes)} trials of up to {TOKENS} tokens")
    print(f"tune, with scoring, fluency checks and saving, {loaded.setup.dtype}: {ours:.1f} tok/s", flush=True)

    # The peer gets bfloat16, in which `generate` is fastest, and is not asked to score anything.
    device = loaded.setup.device
    network: Any = transformers.AutoModelForCausalLM.from_pretrained(
        loaded.setup.model, dtype=torch.bfloat16, device_map=device
    )
    blocks, written, began = layers.find(network, count), 0, time.perf_counter()
    for note in notes:
        prompt = torch.tensor([loaded.chat.prompt(note.case.prompt)], device=device)
        pushes = {
            at: torch.from_numpy(it).to(device, torch.bfloat16)
            for at, it in note.case.push(concept.name, record.built).items()
        }

        def add(number: int, hidden: torch.Tensor, pushes: dict[int, torch.Tensor] = pushes) -> torch.Tensor:
            return hidden + pushes[number] if hidden.shape[1] == 1 else hidden

        with layers.visiting(blocks, pushes, add):
            how = {"max_new_tokens": TOKENS, "repetition_penalty": options.repetition_penalty}
            written += network.generate(prompt, do_sample=False, **how).shape[1] - prompt.shape[1]
    theirs = written / (time.perf_counter() - began)
    print(f"generate with a hook, one trial at a time, bfloat16: {theirs:.1f} tok/s")
    print(f"tune writes {ours / theirs:.1f} times as many tokens a second")
