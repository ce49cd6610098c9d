"""Divide a network's layers among several GPUs."""

import itertools
from collections.abc import Sequence
from typing import Any

from torch import nn


def spread(network: Any, layers: Sequence[nn.Module], free: Sequence[int]) -> None:
    from accelerate import dispatch_model

    dispatch_model(network, device_map(network, layers, free), skip_keys=network._skip_keys_device_placement)


def device_map(network: nn.Module, layers: Sequence[nn.Module], free: Sequence[int]) -> dict[str, int]:
    """Fill each GPU to about the same fraction of its free bytes, which leaves it room for its layers' cache.

    Whatever is no decoder layer goes on the first GPU, so that tied embeddings stay one tensor. accelerate's own plan
    gives each GPU more than its part, which can leave nothing for the last one.
    """
    names = {module: name for name, module in network.named_modules()}
    sizes = [_size(layer) for layer in layers]
    total = _size(network)
    limits = [total * filled / sum(free) for filled in itertools.accumulate(free)]
    places = dict.fromkeys(_beside(network, "", {names[layer] for layer in layers}), 0)
    placed, gpu = total - sum(sizes), 0
    for layer, size in zip(layers, sizes, strict=True):
        while placed + size / 2 > limits[gpu] and gpu + 1 < len(free):
            gpu += 1
        places[names[layer]] = gpu
        placed += size
    return places


def _size(module: nn.Module) -> int:
    return sum(tensor.nbytes for tensor in (*module.parameters(), *module.buffers()))


def _beside(module: nn.Module, prefix: str, layer_names: set[str]) -> list[str]:
    """Name the largest parts of a module that hold no decoder layer."""
    tensors = (*module.named_parameters(recurse=False), *module.named_buffers(recurse=False))
    parts = [prefix + name for name, _ in tensors]
    for name, child in module.named_children():
        if any(layer.startswith(f"{prefix}{name}.") for layer in layer_names):
            parts += _beside(child, f"{prefix}{name}.", layer_names)
        elif prefix + name not in layer_names:
            parts.append(prefix + name)
    return parts
