"""Merge a LoRA adapter into a copy of its base model, which every back end then loads like any other model."""

import re
import warnings
from pathlib import Path
from typing import Any

import peft
import psutil
import torch

from steertui.common.errors import UserError
from steertui.common.text import size
from steertui.model.backends.transformers.architectures import auto_class
from steertui.model.planning.model_size import ModelSize
from steertui.model.sources import local_code

_MOST_PARAMETERS_IN_FLOAT32 = 1e9
"""A larger model is merged in the precision of its files, which rounds the adapter's changes."""


def merge(base: Path, measured: ModelSize, adapter: Path, target: Path) -> None:
    """Write the merged model to `target`."""
    config = local_code.config_of(base)
    exact = measured.parameters < _MOST_PARAMETERS_IN_FLOAT32
    needed, free = measured.parameters * (4 if exact else measured.saved_bytes), psutil.virtual_memory().available
    if needed > free:
        raise UserError(f"Merging its adapter takes {size(needed)} of memory, once, and only {size(free)} is free.")
    network, missing = local_code.module_of(auto_class(config), base, config, torch.float32 if exact else "auto", "cpu")
    if missing:
        raise UserError(f"Its base model has no weights for {missing[0]}.")
    try:
        with warnings.catch_warnings(action="ignore"):
            _merged(network, adapter).save_pretrained(target)
    except (RuntimeError, ValueError) as error:
        raise UserError(f"Its adapter doesn't fit its base model. {' '.join(str(error).split())[:300]}") from None


def _merged(network: Any, adapter: Path) -> Any:
    _fit_vocabulary(network, adapter)
    head = network.get_output_embeddings()
    tied = head.weight is network.get_input_embeddings().weight
    config = peft.LoraConfig.from_pretrained(str(adapter))
    config.megatron_config = None  # With one, peft would import whichever module the adapter names.
    renamed = getattr(network, "_checkpoint_conversion_mapping", None)
    adapted = peft.PeftModel(network, config)
    loaded = adapted.load_adapter(str(adapter), "default", torch_device="cpu", key_mapping=renamed)
    # peft saves a table that was trained whole under further names, which it doesn't read again.
    unused = [key for key in loaded.unexpected_keys if not re.search(r"\.(original_module|modules_to_save)\.", key)]
    if unmatched := [*loaded.missing_keys, *unused]:
        raise ValueError(f"Only one of them has {unmatched[0]}.")
    if tied:  # An adapter may change only one of the two tables that share these weights.
        head.weight = torch.nn.Parameter(head.weight.detach().clone())
    network = adapted.merge_and_unload()
    head, embedding = network.get_output_embeddings(), network.get_input_embeddings()
    if tied := tied and torch.equal(head.weight, embedding.weight):
        head.weight = embedding.weight
    network.config.tie_word_embeddings = network.config.get_text_config(decoder=True).tie_word_embeddings = tied
    network.generation_config = type(network.generation_config)()  # Some models' own would be refused when saved.
    return network


def _fit_vocabulary(network: Any, adapter: Path) -> None:
    """Resize the embeddings to those that an adapter saves when it was trained with tokens of its own."""
    name = next(name for name, module in network.named_modules() if module is network.get_input_embeddings())
    table = re.compile(rf"\.{name.rpartition('.')[2]}(\.token_adapter)?(\.base_layer)?\.weight$")
    for key, weight in peft.load_peft_weights(str(adapter), device="cpu").items():
        if table.search(key):
            with torch.random.fork_rng(devices=[]):  # Rows that the adapter doesn't fill must be the same each time.
                torch.default_generator.manual_seed(0)
                network.resize_token_embeddings(len(weight), mean_resizing=False)
