"""transformers' `generate`, steered by a hook or by repeng. The variant is a dtype, "compiled" or "repeng"."""

import time
from typing import Any

import torch
import transformers

from benchmarks.contestants import job, serve

asked = job()
torch.set_num_threads(asked.threads)
dtype = torch.float32 if asked.variant == "float32" else torch.bfloat16
network: Any = transformers.AutoModelForCausalLM.from_pretrained(asked.folder, dtype=dtype, device_map=asked.device)
read = sum(it.nbytes for it in (*network.model.layers.parameters(), network.lm_head.weight))
layer, push = len(network.model.layers) // 2, torch.randn(network.config.hidden_size)
how: dict[str, Any] = {"do_sample": False}
how |= {"min_new_tokens": asked.tokens, "max_new_tokens": asked.tokens}

if asked.variant == "repeng":
    import repeng

    network = repeng.ControlModel(network, [layer])
    network.set_control(repeng.ControlVector(network.config.model_type, {layer: push.numpy()}), 1.0)
else:
    push = push.to(asked.device, dtype)
    network.model.layers[layer].register_forward_hook(lambda module, inputs, hidden: hidden + push)
if asked.variant == "compiled":
    compiling: Any = transformers.CompileConfig()
    compiling._compile_all_devices = True
    how |= {"cache_implementation": "static", "compile_config": compiling}


class Clock(list[float]):
    """A streamer. It is given the prompt, and then each token."""

    def put(self, tokens: object) -> None:
        self.append(time.perf_counter())

    def end(self) -> None:
        del self[0]


def write() -> Clock:
    prompt, clock = torch.tensor([asked.prompt], device=asked.device), Clock()
    network.generate(prompt, attention_mask=torch.ones_like(prompt), streamer=clock, **how)
    return clock


serve(write, read)
