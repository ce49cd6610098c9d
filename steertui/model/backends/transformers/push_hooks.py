"""Find a network's decoder layers, and add pushes to their outputs through forward hooks."""

from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any, cast

import torch
from torch import Tensor, nn
from torch.utils.hooks import RemovableHandle

from steertui.common.errors import UserError
from steertui.model.backends.interface import Floats, LayerPushes


def find(network: nn.Module, count: int) -> tuple[nn.Module, ...]:
    """Find the list of `count` blocks that holds the most weights, leaving out vision and audio towers."""
    lists = [
        module
        for name, module in network.named_modules()
        if isinstance(module, nn.ModuleList) and len(module) == count
        if "vision" not in name and "audio" not in name
    ]
    if not lists:
        raise UserError(f"Can't find the decoder layers of {type(network).__name__}. Pick another model.")
    return tuple(max(lists, key=lambda layers: sum(weight.numel() for weight in layers.parameters())))


@contextmanager
def pushing(layers: Sequence[nn.Module], pushes: LayerPushes, capture: Collection[int]) -> Iterator[dict[int, Floats]]:
    """Push the layers inside the `with` block. The dictionary that it gives fills with the captured outputs."""
    captured: dict[int, Floats] = {}

    def push_and_capture(layer: int, hidden: Tensor) -> Tensor:
        if (push := pushes.get(layer)) is not None:
            added = push(hidden.float().cpu().numpy()) if callable(push) else push
            hidden = (hidden + torch.tensor(added, device=hidden.device)).to(hidden.dtype)  # The sum is in float32.
        if layer in capture:
            captured[layer] = hidden.to("cpu", torch.float32, copy=True).numpy()
        return hidden

    with ExitStack() as stack:
        for layer in {*pushes, *capture}:
            stack.enter_context(change_output(layers[layer], partial(push_and_capture, layer)))
        yield captured


def change_output(layer: nn.Module, change: Callable[[Tensor], Tensor]) -> RemovableHandle:
    """Pass the residual stream [rows, positions, hidden size] that a layer puts out through `change`."""

    def hook(_module: nn.Module, _inputs: object, output: Any) -> Any:
        if not isinstance(output, Tensor):
            return (change(output[0]), *output[1:])
        if not hasattr(layer, "altup"):
            return change(output)
        # Gemma 3n stacks several streams. Attention and the MLP read the active one, and it corrects the others.
        active = cast(Any, layer).config.altup_active_idx
        return output.select_scatter(change(output[active]), 0, active)

    return layer.register_forward_hook(hook)
