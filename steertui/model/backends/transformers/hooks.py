"""Find a network's decoder layers, and reach their outputs."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

from torch import Tensor, nn

from steertui.common.errors import UserError

Hook = Callable[[int, Tensor], Tensor]
"""A function that gets a layer's number and its output [rows, positions, hidden size], and gives the new output."""


def find(network: nn.Module, count: int) -> tuple[nn.Module, ...]:
    """Give the list of `count` blocks that holds the most weights, leaving out vision and audio towers."""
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
def hooked(layers: Sequence[nn.Module], numbers: Iterable[int], visit: Hook) -> Iterator[None]:
    """Inside the `with` block, pass the output of each layer in `numbers` through `visit`."""

    def hook(number: int, _module: nn.Module, _inputs: object, output: Any) -> Any:
        if isinstance(output, Tensor):
            return visit(number, output)
        return (visit(number, output[0]), *output[1:])

    with ExitStack() as stack:
        for number in numbers:
            stack.enter_context(layers[number].register_forward_hook(partial(hook, number)))
        yield
