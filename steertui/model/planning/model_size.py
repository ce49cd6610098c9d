"""Work out how large a model is, from its files or, before they are downloaded, from its configuration."""

from pathlib import Path
from typing import Any

import torch

from steertui.model.backends.fused import weights
from steertui.model.backends.fused.architecture import architecture_of
from steertui.model.planning.memory_plan import ModelSize
from steertui.model.sources import folder as folders
from steertui.model.sources.folder import StoredTensor, StoredTensors


def from_files(config: Any, folder: Path, stored: StoredTensors) -> ModelSize:
    text, architecture = config.get_text_config(decoder=True), architecture_of(config)
    matrices = [tensor for tensor in stored.values() if len(tensor.shape) == 2]
    experts = {name: tensor for name, tensor in stored.items() if ".experts." in name or len(tensor.shape) == 3}
    return ModelSize(
        # PyTorch's files have no header to count from, so for them this is an upper bound.
        parameters=folders.count_parameters(stored) or sum(it.stat().st_size // 2 for it in folders.weights(folder)),
        table_parameters=sum(matrix.size for matrix in matrices if matrix.shape == (text.vocab_size, text.hidden_size)),
        cached=sum(_cached(text.per_layer_config[layer]) for layer in range(text.num_hidden_layers)),
        max_context=getattr(text, "max_position_embeddings", None) or 2048,
        model_type=config.model_type,
        fusable=architecture is not None and weights.readable(architecture, stored),
        saved_bytes=2 if {matrix.dtype for matrix in matrices} in ({"BF16"}, {"F16"}) else 4,
        expert_parameters=folders.count_parameters(experts),
    )


def from_config(config: Any, folder: Path) -> ModelSize:
    """Give the size of the tensors that the configuration calls for. A model that can't be steered is refused."""
    # transformers' model code takes seconds to import.
    from steertui.model.backends.transformers.architectures import skeleton

    dtype = "F32" if config.dtype == torch.float32 else "BF16"
    expected = {
        name: StoredTensor(folder, tuple(weight.shape), dtype) for name, weight in skeleton(config).named_parameters()
    }
    return from_files(config, folder, expected)


def _cached(layer: Any) -> float:
    """Give how many numbers a layer's keys and values have for each token."""
    heads = getattr(layer, "num_attention_heads", 1)
    head_dim = getattr(layer, "head_dim", None) or layer.hidden_size / heads
    return float(2 * (getattr(layer, "num_key_value_heads", None) or heads) * head_dim)
