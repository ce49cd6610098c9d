"""Run transformers' `generate`, steered by a hook or by repeng. The variant is a dtype, "compiled" or "repeng"."""

import time
from typing import Any

import torch
import transformers

from benchmarks.contestants import job, serve

task = job()
torch.set_num_threads(task.threads)
dtype = torch.float32 if task.variant == "float32" else torch.bfloat16
model: Any = transformers.AutoModelForCausalLM.from_pretrained(task.folder, dtype=dtype, device_map=task.device)
bytes_per_token = sum(weight.nbytes for weight in (*model.model.layers.parameters(), model.lm_head.weight))
layer, push = len(model.model.layers) // 2, torch.randn(model.config.hidden_size)
settings: dict[str, Any] = {"do_sample": False}
settings |= {"min_new_tokens": task.tokens, "max_new_tokens": task.tokens}

if task.variant == "repeng":
    import repeng

    model = repeng.ControlModel(model, [layer])
    model.set_control(repeng.ControlVector(model.config.model_type, {layer: push.numpy()}), 1.0)
else:
    push = push.to(task.device, dtype)
    model.model.layers[layer].register_forward_hook(lambda module, inputs, hidden: hidden + push)
if task.variant == "compiled":
    compiling: Any = transformers.CompileConfig()
    compiling._compile_all_devices = True
    settings |= {"cache_implementation": "static", "compile_config": compiling}


class Clock(list[float]):
    """A streamer. It is given the prompt, and then each token."""

    def put(self, tokens: object) -> None:
        self.append(time.perf_counter())

    def end(self) -> None:
        del self[0]


def generate() -> Clock:
    prompt, clock = torch.tensor([task.prompt], device=task.device), Clock()
    model.generate(prompt, attention_mask=torch.ones_like(prompt), streamer=clock, **settings)
    return clock


serve(generate, bytes_per_token)
