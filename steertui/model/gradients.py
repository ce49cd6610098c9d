"""Fit pushes by gradient descent on the likelihood of replies. The weights stay frozen.

The back ends have no backward pass, so this runs transformers' own code on the weights as their files store them.
"""

import copy
import re
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from steertui.common.errors import UserError
from steertui.common.jobs import Job
from steertui.common.text import size
from steertui.model.backends.interface import Floats, Rows
from steertui.model.backends.transformers import architectures, push_hooks
from steertui.model.model import Model
from steertui.model.planning import hardware
from steertui.model.sources import folder, local_code

_FRACTION_OF_FREE_MEMORY = 0.7
_LEARNING_RATE, _DECAY_PER_STEP, _BETAS = 0.1, 0.03, (0.8, 0.99)
# PyTorch has no types of its own for most of these errors.
_OUT_OF_MEMORY_OR_NO_BACKWARD = re.compile(
    r"out of memory|allocate memory|no autograd formula|must implement either the backward"
    r"|(derivative for|backward).* not (currently )?implemented"
)


class CannotTrainError(UserError):
    """This back end, this machine or this precision rules training out."""


def rules_out_training(error: Exception) -> bool:
    """Tell a limit of the model or the machine from a mistake in the code."""
    from_torch = isinstance(error, RuntimeError) and _OUT_OF_MEMORY_OR_NO_BACKWARD.search(str(error))
    return bool(from_torch) or isinstance(error, CannotTrainError | MemoryError)


@dataclass(frozen=True)
class Prompts:
    """Prompts that have been read, unsteered. The replies to them can differ from one step to the next."""

    cache: Any
    mask: Tensor  # [rows, positions], false for the padding on the left


class Network:
    def __init__(self, module: Any, layer_count: int) -> None:
        self._module, self._layers = module, push_hooks.find(module, layer_count)

    @torch.no_grad()
    def read(self, prompts: Rows) -> Prompts:
        longest, device = max(map(len, prompts)), self._module.device
        ids = torch.tensor([[*[prompt[0]] * (longest - len(prompt)), *prompt] for prompt in prompts], device=device)
        mask = torch.arange(longest, device=device) >= longest - ids.new_tensor([*map(len, prompts)])[:, None]
        positions = (mask.cumsum(1) - 1).clamp(min=0)
        output = self._module(
            input_ids=ids, attention_mask=mask, position_ids=positions, use_cache=True, logits_to_keep=1
        )
        return Prompts(output.cache, mask)

    def fit_pushes(
        self, steps: Sequence[tuple[Prompts, Rows]], fixed: Mapping[int, Floats], layers: Sequence[int], scale: Floats
    ) -> Job[Floats]:
        """Take a step of AdamW for each batch of replies, and return the pushes [layers, hidden size].

        The `fixed` pushes act throughout. `scale` [layers, 1] is each layer's unit for the learning rate.
        """
        weights = torch.zeros(len(layers), self._module.config.get_text_config(decoder=True).hidden_size)
        optimizer = torch.optim.AdamW([weights], _LEARNING_RATE, _BETAS, 1e-12, _DECAY_PER_STEP / _LEARNING_RATE)
        pushes: Floats = weights.numpy() * scale
        for step, (prompts, replies) in enumerate(steps, 1):
            slopes = self.gradients(prompts, replies, {**fixed, **dict(zip(layers, pushes, strict=True))})
            weights.grad = torch.from_numpy(np.stack([slopes[layer] for layer in layers]) * scale)
            optimizer.step()
            pushes = weights.numpy() * scale
            yield step / len(steps)
        if not (np.isfinite(pushes).all() and pushes.any(1).all()):
            raise CannotTrainError("The gradients overflowed or vanished.")
        return pushes

    def gradients(self, prompts: Prompts, replies: Rows, pushes: Mapping[int, Floats]) -> dict[int, Floats]:
        """Differentiate the mean negative log-likelihood of the replies' tokens by each layer's push.

        A reply's first token is left out, since no push reaches it.
        """
        longest, device = max(map(len, replies)), self._module.device
        targets = torch.tensor([[*reply, *[-100] * (longest - len(reply))] for reply in replies], device=device)
        ids = targets[:, :-1].clamp(min=0)
        mask = torch.cat([prompts.mask, torch.ones_like(ids, dtype=torch.bool)], 1)
        vectors = {layer: torch.tensor(push, device=device, requires_grad=True) for layer, push in pushes.items()}
        # A recurrent layer overwrites its state, which the backward pass needs.
        with ExitStack() as stack, torch.enable_grad(), torch.autograd.graph.allow_mutation_on_saved_tensors():
            for layer, vector in vectors.items():
                stack.enter_context(push_hooks.change_output(self._layers[layer], partial(_add, vector)))
            logits = self._module(
                input_ids=ids,
                attention_mask=mask,
                position_ids=mask.cumsum(1)[:, -ids.shape[1] :] - 1,
                cache=copy.deepcopy(prompts.cache),
            ).logits
            loss = functional.cross_entropy(logits.float().flatten(0, 1), targets[:, 1:].flatten())
            slopes = torch.autograd.grad(loss, list(vectors.values()))
        return {layer: slope.cpu().numpy() for layer, slope in zip(vectors, slopes, strict=True)}


def network_of(model: Model) -> Network:
    backend = model.backend
    if not backend.has_gradients:
        advice = "Build it on the original model, and bring it with --direction."
        raise CannotTrainError(f"{backend.name} gives no gradients. {advice}")
    if backend.differentiable_module is not None:
        return Network(backend.differentiable_module, model.layer_count)
    model.files.check()
    machine = hardware.inspect("cpu")
    needed = sum(path.stat().st_size for path in folder.weights(model.folder))
    if needed > _FRACTION_OF_FREE_MEMORY * machine.free:
        raise CannotTrainError(f"That reads its unquantized weights, which take {size(needed)} of memory.")
    config = local_code.config_of(model.folder)
    module, _ = local_code.module_of(architectures.auto_class(config), model.folder, config, "auto", "cpu")
    model.files.check()
    for part in module.modules():
        if type(part) is nn.Linear and not (part.weight.dtype == torch.bfloat16 and machine.fast_bfloat16):
            part.forward = partial(_linear_in_float32, part)  # type: ignore[method-assign]
    return Network(module.eval().requires_grad_(False), model.layer_count)


def _add(vector: Tensor, hidden: Tensor) -> Tensor:
    return (hidden + vector.to(hidden.device)).to(hidden.dtype)


def _linear_in_float32(layer: nn.Linear, source: Tensor) -> Tensor:
    product: Tensor = _Product.apply(source.float(), layer.weight)  # type: ignore[no-untyped-call]
    return (product if layer.bias is None else product + layer.bias).to(source.dtype)


class _Product(torch.autograd.Function):
    """Most processors are far faster in float32 than in 16 bits. Autograd by itself would keep a converted copy of
    every matrix until the backward pass."""

    @staticmethod
    def forward(context: Any, source: Tensor, weight: Tensor) -> Tensor:
        context.weight = weight
        return source @ weight.float().T

    @staticmethod
    def backward(context: Any, slope: Tensor) -> tuple[Tensor, None]:
        return slope @ context.weight.float(), None
