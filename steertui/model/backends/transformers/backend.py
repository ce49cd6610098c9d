"""Any architecture, on any device, through its own transformers code."""

import copy
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers
from torch import Tensor

from steertui.common.errors import UserError
from steertui.model.backends.interface import Floats, LayerPush, Output
from steertui.model.backends.transformers import hooks, packed_linear
from steertui.model.backends.transformers.kv_cache import new_cache
from steertui.model.folder import SAFELY
from steertui.model.memory_plan import MemoryPlan


class TransformersBackend:
    def __init__(self, folder: Path, config: Any, plan: MemoryPlan) -> None:
        dtype, quantize = getattr(torch, plan.precision.dtype), plan.precision.quantize
        # On the CPU and in their saved precision, weights stay in their files until they are read.
        staged = quantize != "none" or bool(plan.spread)
        loaded: Any = transformers.AutoModelForCausalLM.from_pretrained(
            folder,
            config=config,
            dtype="auto" if quantize != "none" else dtype,
            device_map="cpu" if staged else plan.device,
            weights_only=True,
            output_loading_info=True,
            **SAFELY,
        )
        module, found = loaded
        if absent := sorted(found["missing_keys"]):
            # transformers would fill them with random numbers.
            raise UserError(f"It has no weights for {absent[0]}.")
        self.module, self.device = module.eval().requires_grad_(False), plan.device
        self.layers = hooks.find(module, module.config.get_text_config(decoder=True).num_hidden_layers)
        self.layer_count = len(self.layers)
        self.vocabulary: int = module.get_input_embeddings().num_embeddings
        if quantize != "none":
            from steertui.model.backends.transformers import quantized_linear  # Importing it compiles the kernels.

            self.kernel = quantized_linear.install(module, quantize, dtype, plan.device, bool(plan.spread))
        else:
            self.kernel = packed_linear.install(module, module.config.model_type, plan.device, plan.precision.dtype)
        if plan.spread:
            _spread(module, {type(layer).__name__ for layer in self.layers}, plan.spread)
            self.kernel += f", over {len(plan.spread)} GPUs"

    def batch(self, padding: Sequence[int] = ()) -> "TransformersBatch":
        return TransformersBatch(self, padding)


def _spread(module: Any, whole: set[str], free: Sequence[int]) -> None:
    """Each GPU is filled to about the same share, which leaves it room for its layers' cache."""
    from accelerate import dispatch_model, infer_auto_device_map
    from accelerate.utils import get_balanced_memory

    how = {"no_split_module_classes": sorted(whole)}
    places = infer_auto_device_map(module, get_balanced_memory(module, dict(enumerate(free)), **how), **how)
    if "disk" in places.values():
        raise UserError("Its layers can't be shared out among the GPUs. Try --quantize int8.")
    dispatch_model(module, places, skip_keys=module._skip_keys_device_placement)


class TransformersBatch:
    def __init__(self, backend: TransformersBackend, padding: Sequence[int]) -> None:
        self._backend = backend
        self._cache = new_cache(backend.module.config)
        self._padding = torch.tensor(padding, device=backend.device) if any(padding) else None
        self._length = 0

    @torch.inference_mode()
    def forward(
        self,
        tokens: Sequence[Sequence[int]],
        pushes: Mapping[int, LayerPush] = {},
        capture: Collection[int] = (),
        logits: bool = True,
    ) -> Output:
        module, device = self._backend.module, self._backend.device
        ids = torch.tensor(tokens, device=device)  # [rows, positions]
        start, self._length = self._length, self._length + ids.shape[1]
        inputs = {"input_ids": ids, "cache": self._cache, "use_cache": True}
        if self._padding is not None:
            positions = torch.arange(self._length, device=device) - self._padding[:, None]
            inputs |= {"attention_mask": positions >= 0, "position_ids": positions[:, start:].clamp(min=0)}
        captured: dict[int, Floats] = {}

        def visit(layer: int, hidden: Tensor) -> Tensor:
            if (push := pushes.get(layer)) is not None:
                added = push(hidden.float().cpu().numpy()) if callable(push) else push
                # The sum is taken in float32.
                hidden = (hidden + torch.tensor(added, device=hidden.device)).to(hidden.dtype)
            if layer in capture:
                captured[layer] = hidden.to("cpu", torch.float32, copy=True).numpy()
            return hidden

        with hooks.visiting(self._backend.layers, {*pushes, *capture}, visit):
            if not logits:
                module.base_model(**inputs)
                return Output(np.empty(0, np.float32), captured)
            return Output(module(**inputs, logits_to_keep=1).logits[:, -1].float().cpu().numpy(), captured)

    @torch.inference_mode()
    def fork(self, rows: Sequence[int]) -> "TransformersBatch":
        other = copy.copy(self)
        other._cache = copy.deepcopy(self._cache)
        index = torch.tensor(rows, device=self._backend.device)
        other._cache.reorder_cache(index)  # type: ignore[arg-type]
        other._padding = None if self._padding is None else self._padding[index]
        return other

    def prefix(self, row: int, length: int) -> None:
        """These kernels round by the shape of a pass, so a reply would depend on how earlier ones were written."""
