"""A key-value cache that grows in place. transformers' own is copied for each token: 40% of a pass of 64 rows."""

from typing import Any

from torch import Tensor
from transformers import DynamicCache, PreTrainedConfig
from transformers.cache_utils import DynamicLayer

_SPARE_POSITIONS = 32


class _BufferedLayer(DynamicLayer):
    """`keys` and `values` [rows, heads, positions, head_dim] are views of buffers that have positions to spare."""

    _buffers: tuple[Tensor, ...] = ()

    def update(self, key_states: Tensor, value_states: Tensor, *args: Any, **kwargs: Any) -> tuple[Tensor, Tensor]:
        if not self.is_initialized:
            self.lazy_initialization(key_states, value_states)
        new_states = (key_states, value_states)
        start = self.get_seq_length()
        end = start + key_states.shape[-2]
        if not self._buffers or end > self._buffers[0].shape[-2]:
            room = end + max(_SPARE_POSITIONS, end // 8)
            self._buffers = tuple(new.new_empty(*new.shape[:-2], room, new.shape[-1]) for new in new_states)
            for buffer, old in zip(self._buffers, (self.keys, self.values), strict=True):
                if start and old is not None:
                    buffer[..., :start, :] = old
        for buffer, new in zip(self._buffers, new_states, strict=True):
            buffer[..., start:end, :] = new
        self.keys, self.values = (buffer[..., :end, :] for buffer in self._buffers)
        return self.keys, self.values

    def reorder_cache(self, beam_idx: Any) -> None:
        super().reorder_cache(beam_idx)
        self._buffers = ()


def new_cache(config: PreTrainedConfig) -> DynamicCache:
    """Make an empty cache. Its sliding-window layers are short already, and stay as transformers makes them."""
    cache = DynamicCache(config=config)
    cache.layers = [_BufferedLayer() if type(layer) is DynamicLayer else layer for layer in cache.layers]  # type: ignore[no-untyped-call]
    return cache
