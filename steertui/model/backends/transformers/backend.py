"""Load a model with transformers, and run it with hooks that push and capture the outputs of its layers."""

import copy
from collections.abc import Collection, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch.nn.attention import SDPBackend, sdpa_kernel

from steertui.common.errors import UserError
from steertui.model.backends.fused.matrix_cache import MatrixCache
from steertui.model.backends.interface import NO_PUSHES, Floats, LayerPushes, Output, Rows, Sampled, TokenQuery
from steertui.model.backends.sampling import sample
from steertui.model.backends.transformers import architectures, gpus, push_hooks
from steertui.model.backends.transformers.kv_cache import new_cache
from steertui.model.setup import Precision
from steertui.model.sources import folder as folders
from steertui.model.sources.local_code import copy_from_files, module_of


class TransformersBackend:
    name = "transformers"
    shares_cache = batch_invariant = rounds_inputs = False
    has_gradients = True

    def __init__(
        self,
        folder: Path,
        config: Any,
        precision: Precision,
        device: str,
        spread: tuple[int, ...],
        saved_dtype: str | None,
        round_inputs: bool = True,
    ) -> None:
        """`saved_dtype` is the 16-bit precision of the model's files, if they have only one."""
        dtype, quantize = getattr(torch, precision.dtype), precision.quantize
        load_device = "cpu" if spread else device
        load_dtype = "auto" if quantize != "none" else dtype
        if quantize == "none" and device == "cpu" and dtype == torch.float32 and saved_dtype:
            load_dtype = getattr(torch, saved_dtype)
        # Weights that are quantized or go to several GPUs are read from their files one at a time.
        mapped = quantize != "none" or bool(spread)
        module, missing = module_of(architectures.auto_class(config), folder, config, load_dtype, load_device, mapped)
        if missing:
            raise UserError(f"It has no weights for {missing[0]}.")
        self.module = module.eval().requires_grad_(False)
        self.differentiable_module = None if device == "cpu" else module  # Our CPU kernels have no backward pass.
        self.device = self.torch_device = device
        self.layers = push_hooks.find(module, module.config.get_text_config(decoder=True).num_hidden_layers)
        self.layer_count = len(self.layers)
        self.vocabulary: int = module.get_input_embeddings().num_embeddings
        if quantize != "none":
            from steertui.model.backends.transformers import quantized_linear

            cache = MatrixCache(folders.weights(folder), precision)
            self.kernel, self.rounds_inputs = quantized_linear.install(module, precision, cache, round_inputs)
            copy_from_files(module)
        elif device == "cpu":
            from steertui.model.backends.transformers import mapped_weights

            self.kernel = mapped_weights.install(module, dtype)
        else:
            self.kernel = "stock"
        if spread:
            gpus.spread(module, self.layers, spread)
            self.kernel += f", over {len(spread)} GPUs"

    def batch(self, padding: Sequence[int] = ()) -> "TransformersBatch":
        return TransformersBatch(self, padding)


class TransformersBatch:
    def __init__(self, backend: TransformersBackend, padding: Sequence[int]) -> None:
        self._backend = backend
        self._cache = new_cache(backend.module.config)
        self._padding = torch.tensor(padding, device=backend.device) if any(padding) else None
        self._length = 0

    @torch.inference_mode()
    def forward(
        self, tokens: Rows, pushes: LayerPushes = NO_PUSHES, capture: Collection[int] = (), logits: bool = True
    ) -> Output:
        module, device = self._backend.module, self._backend.device
        inputs = self._add(tokens)
        with push_hooks.pushing(self._backend.layers, pushes, capture) as captured, _attention_kernels(device):
            if not logits:
                module.base_model(**inputs)
                return Output(np.empty(0, np.float32), captured)
            # Given a count instead of a position, Gemma 4 runs its upper layers for the last token alone.
            last = torch.tensor([len(tokens[0]) - 1])
            return Output(module(**inputs, logits_to_keep=last).logits[:, -1].float().cpu().numpy(), captured)

    def step(
        self, tokens: Rows, pushes: LayerPushes, capture: Collection[int], query: TokenQuery
    ) -> tuple[list[Sampled], Mapping[int, Floats]]:
        output = self.forward(tokens, pushes, capture)
        return sample(output.logits, query), output.layers

    @torch.inference_mode()
    def logits_at_each(self, tokens: Rows, pushes: LayerPushes = NO_PUSHES) -> Floats:
        inputs = self._add(tokens)
        with push_hooks.pushing(self._backend.layers, pushes, ()), _attention_kernels(self._backend.device):
            each = torch.arange(len(tokens[0]))
            logits: Floats = self._backend.module(**inputs, logits_to_keep=each).logits.float().cpu().numpy()
        return logits

    def _add(self, tokens: Rows) -> dict[str, Any]:
        """Count these tokens into the rows, and give the model's inputs for them."""
        device = self._backend.device
        ids = torch.tensor(tokens, device=device)  # [rows, positions]
        start = self._length
        self._length += ids.shape[1]
        inputs = {"input_ids": ids, "cache": self._cache, "use_cache": True}
        if self._padding is not None:
            positions = torch.arange(self._length, device=device) - self._padding[:, None]
            inputs |= {"attention_mask": positions >= 0, "position_ids": positions[:, start:].clamp(min=0)}
        return inputs

    @torch.inference_mode()
    def fork(self, rows: Sequence[int]) -> "TransformersBatch":
        forked = copy.copy(self)
        forked._cache = copy.deepcopy(self._cache)
        index = torch.tensor(rows, device=self._backend.device)
        forked._cache.reorder_cache(index)  # type: ignore[arg-type]
        forked._padding = None if self._padding is None else self._padding[index]
        return forked

    def reusable(self, length: int) -> int:
        return 0

    def prefix(self, row: int, length: int, padding: Sequence[int] = (0,)) -> None:
        """Return None: these kernels round by the shape of a pass, so a reply would depend on how earlier ones ran."""


def _attention_kernels(device: str) -> AbstractContextManager[object]:
    """Leave out cuDNN's attention. It builds a plan for each new length of the cache, which means for every token."""
    if not device.startswith("cuda"):
        return nullcontext()
    return sdpa_kernel([SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH])
