"""Any architecture, on any device, through its own transformers code."""

import copy
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
import transformers
from torch import Tensor

from steertui.errors import UserError
from steertui.model import kernels, layers, quantized
from steertui.model.cache import new_cache
from steertui.model.fit import Fit
from steertui.model.folder import SAFELY


class StockNetwork:
    def __init__(self, folder: Path, config: Any, fit: Fit) -> None:
        dtype, quantize = getattr(torch, fit.precision.dtype), fit.precision.quantize
        # On the CPU and in their saved precision, weights stay in their files until they are read.
        staged = quantize != "none" or bool(fit.spread)
        loaded: Any = transformers.AutoModelForCausalLM.from_pretrained(
            folder,
            config=config,
            dtype="auto" if quantize != "none" else dtype,
            device_map="cpu" if staged else fit.device,
            weights_only=True,
            output_loading_info=True,
            **SAFELY,
        )
        module, found = loaded
        if absent := sorted(found["missing_keys"]):
            # transformers would fill them with random numbers.
            raise UserError(f"It has no weights for {absent[0]}.")
        self.module, self.device = module.eval().requires_grad_(False), fit.device
        self.layers = layers.find(module, module.config.get_text_config(decoder=True).num_hidden_layers)
        self.vocabulary: int = module.get_input_embeddings().num_embeddings
        if quantize != "none":
            self.kernel = quantized.install(module, quantize, dtype, fit.device, bool(fit.spread))
        else:
            self.kernel = kernels.install(module, module.config.model_type, fit.device, fit.precision.dtype)
        if fit.spread:
            _spread(module, {type(layer).__name__ for layer in self.layers}, fit.spread)
            self.kernel += f", over {len(fit.spread)} GPUs"

    def batch(self, padding: Sequence[int] = ()) -> "StockBatch":
        return StockBatch(self, padding)


def _spread(module: Any, whole: set[str], free: Sequence[int]) -> None:
    """Each GPU is filled to about the same share, which leaves it room for its layers' cache."""
    from accelerate import dispatch_model, infer_auto_device_map
    from accelerate.utils import get_balanced_memory

    how = {"no_split_module_classes": sorted(whole)}
    places = infer_auto_device_map(module, get_balanced_memory(module, dict(enumerate(free)), **how), **how)
    if "disk" in places.values():
        raise UserError("Its layers can't be shared out among the GPUs. Try --quantize int8.")
    dispatch_model(module, places, skip_keys=module._skip_keys_device_placement)


class StockBatch:
    def __init__(self, network: StockNetwork, padding: Sequence[int]) -> None:
        self._network = network
        self._cache = new_cache(network.module.config)
        self._padding = torch.tensor(padding, device=network.device) if any(padding) else None
        self._length = 0

    @torch.inference_mode()
    def read(self, tokens: Sequence[Sequence[int]], logits: bool = True) -> Tensor:
        module, device = self._network.module, self._network.device
        ids = torch.tensor(tokens, device=device)  # [rows, positions]
        start, self._length = self._length, self._length + ids.shape[1]
        inputs = {"input_ids": ids, "cache": self._cache, "use_cache": True}
        if self._padding is not None:
            positions = torch.arange(self._length, device=device) - self._padding[:, None]
            inputs |= {"attention_mask": positions >= 0, "position_ids": positions[:, start:].clamp(min=0)}
        if not logits:
            module.base_model(**inputs)
            return torch.empty(0)
        result: Tensor = module(**inputs, logits_to_keep=1).logits[:, -1].float()
        return result.cpu() if device == "mps" else result

    @torch.inference_mode()
    def fork(self, rows: Sequence[int]) -> "StockBatch":
        other = copy.copy(self)
        other._cache = copy.deepcopy(self._cache)
        index = torch.tensor(rows, device=self._network.device)
        other._cache.reorder_cache(index)  # type: ignore[arg-type]
        other._padding = None if self._padding is None else self._padding[index]
        return other

    def start_of(self, row: int, length: int) -> None:
        """These kernels round by the shape of a pass, so a reply would depend on how earlier ones were written."""
