"""Rows of tokens that a model reads together, with their key-value cache."""

import copy
from collections.abc import Sequence

import torch
from torch import Tensor

from steertui.model.cache import new_cache
from steertui.model.load import Model


class Batch:
    def __init__(self, model: Model, padding: Sequence[int] = ()) -> None:
        """`padding` says how many tokens at the start of each row are filler."""
        self._model = model
        self._cache = new_cache(model.network.config)
        self._padding = torch.tensor(padding, device=model.setup.device) if any(padding) else None
        self._length = 0

    @torch.inference_mode()
    def read(self, tokens: Sequence[Sequence[int]], logits: bool = True) -> Tensor:
        """One forward pass. Gives each row's next-token logits [rows, vocabulary], unless told to skip them."""
        network, device = self._model.network, self._model.setup.device
        ids = torch.tensor(tokens, device=device)  # [rows, positions]
        start, self._length = self._length, self._length + ids.shape[1]
        inputs = {"input_ids": ids, "cache": self._cache, "use_cache": True}
        if self._padding is not None:
            positions = torch.arange(self._length, device=device) - self._padding[:, None]
            inputs |= {"attention_mask": positions >= 0, "position_ids": positions[:, start:].clamp(min=0)}
        if not logits:
            network.base_model(**inputs)
            return torch.empty(0)
        result: Tensor = network(**inputs, logits_to_keep=1).logits[:, -1].float()
        return result

    @torch.inference_mode()
    def fork(self, rows: Sequence[int]) -> "Batch":
        """A new batch whose rows are copies of these ones."""
        other = copy.copy(self)
        other._cache = copy.deepcopy(self._cache)
        index = torch.tensor(rows, device=self._model.setup.device)
        other._cache.reorder_cache(index)  # type: ignore[arg-type]
        other._padding = None if self._padding is None else self._padding[index]
        return other
