"""Work out how large a model is: from its files, from its configuration, or from the catalog."""

import math
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from steertui.common.errors import UserError
from steertui.model.sources import folder as folders
from steertui.model.sources.catalog import entry_of
from steertui.model.sources.checkpoint import TransformersSource
from steertui.model.sources.folder import StoredTensor, StoredTensors


@dataclass(frozen=True)
class ModelSize:
    parameters: float
    table_parameters: float
    """How many of the parameters are in the embedding and the output layer."""
    cached: float
    """How many numbers the key-value cache holds for each token of each row."""
    max_context: int
    model_type: str = ""
    fusable: bool = False
    saved_bytes: int = 4
    expert_parameters: float = 0
    """How many of the parameters are in a mixture's experts, which can't be quantized."""
    guessed: bool = False

    @property
    def quantizable(self) -> bool:
        return self.expert_parameters < self.parameters / 2


def guess(repo: str) -> ModelSize:
    """Use the catalog's count and the proportions of common models. A model that it lacks is taken to fit."""
    parameters = entry.parameters if (entry := entry_of(repo)) else 1
    return ModelSize(parameters, 0.15 * parameters, math.sqrt(parameters), 8192, repo.lower(), True, 2, guessed=True)


def estimate(source: TransformersSource) -> ModelSize:
    """Measure a model that is on this machine, and guess at any other."""
    with suppress(UserError):
        if checkpoint := source.on_this_machine():
            return measure(source.name, checkpoint.base)
    return guess(source.name)


def measure(name: str, folder: Path, has_weights: bool = True) -> ModelSize:
    """Count the tensors of the files, or those that the configuration calls for. Refuse what can't be steered."""
    from steertui.model.backends.fused import weights
    from steertui.model.backends.fused.architecture import architecture_of
    from steertui.model.sources import local_code

    local_code.silence_transformers()
    model_type, stored = folders.model_type(folder), folders.tensors(folder) if has_weights else {}
    with folders.load_errors_explained(name):
        config = local_code.config_of(folder)
        text, architecture = config.get_text_config(decoder=True), architecture_of(config)
        if architecture is None or not has_weights:
            expected = _expected_tensors(config, folder)
            stored = stored if has_weights else expected
        matrices = [tensor for tensor in stored.values() if len(tensor.shape) == 2]
        experts = {key: tensor for key, tensor in stored.items() if ".experts." in key or len(tensor.shape) == 3}
        # PyTorch's files have no header to count from, so for them this is an upper bound.
        parameters = folders.count_parameters(stored) or sum(it.stat().st_size // 2 for it in folders.weights(folder))
        return ModelSize(
            parameters=parameters,
            table_parameters=sum(it.size for it in matrices if it.shape == (text.vocab_size, text.hidden_size)),
            cached=sum(_cached_numbers(text.per_layer_config[layer]) for layer in range(text.num_hidden_layers)),
            max_context=getattr(text, "max_position_embeddings", None) or 2048,
            model_type=model_type,
            fusable=architecture is not None and weights.readable(architecture, stored),
            saved_bytes=2 if {matrix.dtype for matrix in matrices} in ({"BF16"}, {"F16"}) else 4,
            expert_parameters=folders.count_parameters(experts),
        )


def _expected_tensors(config: Any, folder: Path) -> StoredTensors:
    # transformers' model code takes seconds to import.
    from steertui.model.backends.transformers.architectures import skeleton

    dtype = "F32" if str(config.dtype) == "torch.float32" else "BF16"
    return {name: StoredTensor(folder, tuple(it.shape), dtype) for name, it in skeleton(config).named_parameters()}


def _cached_numbers(layer: Any) -> float:
    heads = getattr(layer, "num_attention_heads", 1)
    head_dim = getattr(layer, "head_dim", None) or layer.hidden_size / heads
    return float(2 * (getattr(layer, "num_key_value_heads", None) or heads) * head_dim)
