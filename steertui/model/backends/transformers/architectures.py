"""Learn from a configuration alone which of transformers' classes runs a model, and whether it can be steered."""

import inspect
from typing import Any

import torch
import transformers

from steertui.common.errors import UserError
from steertui.model.backends.transformers import push_hooks


def auto_class(config: Any) -> Any:
    """Some models that also take images, such as Mistral 3, have no class for text alone."""
    if not config.is_encoder_decoder:
        if type(config) in transformers.MODEL_FOR_CAUSAL_LM_MAPPING:
            return transformers.AutoModelForCausalLM
        if type(config) in transformers.MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING:
            return transformers.AutoModelForImageTextToText
    raise UserError(
        f"It is a {config.model_type} model, which is no decoder that continues a text. Pick another model."
    )


def skeleton(config: Any) -> Any:
    """Build the network without any weights, and refuse it if steertui couldn't run or push it."""
    with torch.device("meta"):
        network = auto_class(config).from_config(config, trust_remote_code=False)
    text = config.get_text_config(decoder=True)
    heads = [name for name in config.architectures or () if "For" in name or name.endswith("LMHeadModel")]
    generates = not heads or any(name.endswith(("CausalLM", "LMHeadModel", "Generation")) for name in heads)
    is_encoder = type(text) in transformers.MODEL_FOR_MASKED_LM_MAPPING and not getattr(text, "is_decoder", False)
    if is_encoder or not generates:
        raise UserError(
            f"It is a {(heads or [config.model_type])[0]} model, which doesn't generate text. Pick another model."
        )
    if "cache" not in inspect.signature(network.forward).parameters:
        raise UserError(
            f"A {config.model_type} model keeps its state in a way that steertui can't copy. Pick another model."
        )
    push_hooks.find(network, text.num_hidden_layers)
    return network
