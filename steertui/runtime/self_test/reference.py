"""Generate a reply with transformers' own `generate`, to compare steertui's with."""

import psutil
import torch
import transformers

from steertui.engine.record.transcript import Reply
from steertui.model.model import Model
from steertui.model.sources import local_code

_MAX_PARAMETERS = 2e9
_BYTES_PER_PARAMETER = 6
"""A float32 weight takes 4 bytes, and loading needs room for the stored one beside it."""


def reason_to_skip(model: Model) -> str:
    """Say why transformers' tokens can't be compared with this model's, or give nothing if they can."""
    setup = model.setup
    if setup.device != "cpu" or str(setup.precision) != "float32":
        return f"they must be equal only in float32 on the CPU, and this is {setup.precision} on {setup.device}"
    if model.parameters > min(_MAX_PARAMETERS, psutil.virtual_memory().available / _BYTES_PER_PARAMETER):
        return "the model is too large to load a second time"
    return ""


def greedy_tokens(model: Model, reply: Reply) -> list[int]:
    """Load the model again, and give its greedy tokens for the prompt of a reply."""
    folder = model.folder
    config = local_code.config_of(folder)
    network = local_code.module_of(transformers.AutoModelForCausalLM, folder, config, torch.float32, "cpu")[0]
    network.generation_config = transformers.GenerationConfig()  # The model's own settings may sample or penalise.
    prompt = torch.tensor([reply.started.prompt_ids])
    generated = network.generate(
        prompt,
        attention_mask=torch.ones_like(prompt),
        do_sample=False,
        max_new_tokens=min(reply.started.options.max_tokens, model.context - prompt.shape[1]),
        eos_token_id=sorted(model.end_tokens) or None,
        pad_token_id=0,
    )
    tokens: list[int] = generated[0, prompt.shape[1] :].tolist()
    return tokens
