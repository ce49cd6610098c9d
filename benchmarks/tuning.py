"""Time a tuning's trials as rows of a batch, against a loop over `generate` with a hook on the same trials."""

import time
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from typing import Any
from unittest import mock

import torch
import transformers

from benchmarks.common import PROMPTS, runtime_with
from steertui.common.jobs import Job, run_to_end
from steertui.engine.options import Options
from steertui.evaluate.goal import Goal
from steertui.evaluate.goal_trials import open_goal
from steertui.evaluate.tune import tune
from steertui.model.backends.transformers import push_hooks
from steertui.model.setup import LoadOptions
from steertui.steering import pushes
from steertui.trials.runner import Judged

TOKENS = 32
_JUDGED: dict[int, Judged] = {}
"""Each reply that the tuning has asked for, once."""


def _noting(judge: Callable[..., Job[list[list[Judged]]]], lanes: object) -> Job[list[list[Judged]]]:
    judged = yield from judge(lanes)
    _JUDGED.update((id(reply.sample), reply) for lane in judged for reply in lane)
    return judged


def run(model: str) -> None:
    runtime = runtime_with(LoadOptions(model), "pirate")
    concept, stored = runtime.directions.concept_and_stored("pirate")
    loaded, count = runtime.model, runtime.model.layer_count
    options, rows = Options(max_tokens=TOKENS), [{"prompt": prompt} for prompt in PROMPTS[:3]]
    goal = Goal(
        "speed", concept, options, (), rows, layers=(count // 3, count // 2, 2 * count // 3), strengths=(1, 2, 3)
    )
    began = time.perf_counter()
    with (
        open_goal(loaded, goal, stored) as trials,
        mock.patch.object(trials, "judged", partial(_noting, trials.judged)),
    ):
        run_to_end(tune(trials))
    seconds, samples = time.perf_counter() - began, [judged.sample for judged in _JUDGED.values()]
    ours = sum(len(sample.tokens) for sample in samples) / seconds
    print(f"{len(samples)} trials of up to {TOKENS} tokens")
    print(f"tune, with scoring, fluency checks and saving, {loaded.setup.dtype}: {ours:.1f} tok/s", flush=True)

    # The peer gets bfloat16, in which `generate` is fastest, and is not asked to score anything.
    device = loaded.setup.device
    peer: Any = transformers.AutoModelForCausalLM.from_pretrained(
        loaded.setup.model, dtype=torch.bfloat16, device_map=device
    )
    blocks, generated, began = push_hooks.find(peer, count), 0, time.perf_counter()
    for trial in (judged.trial for judged in _JUDGED.values()):
        prompt = torch.tensor([loaded.chat.prompt(trial.prompt)], device=device)
        by_layer = pushes.steered(trial.state) if trial.seed is None else pushes.control(trial.state, trial.seed)
        with ExitStack() as hooks:
            for layer, push in by_layer.items():
                vector = torch.tensor(push).to(device, torch.bfloat16)
                hooks.enter_context(blocks[layer].register_forward_hook(partial(_add_after_prefill, vector)))
            limits = {"max_new_tokens": TOKENS, "repetition_penalty": options.repetition_penalty}
            generated += peer.generate(prompt, do_sample=False, **limits).shape[1] - prompt.shape[1]
    theirs = generated / (time.perf_counter() - began)
    print(f"generate with a hook, one trial at a time, bfloat16: {theirs:.1f} tok/s")
    print(f"tune writes {ours / theirs:.1f} times as many tokens a second")


def _add_after_prefill(push: torch.Tensor, _module: object, _inputs: object, hidden: torch.Tensor) -> torch.Tensor:
    return hidden + push if hidden.shape[1] == 1 else hidden
