"""A key-value cache that grows in place. The stock one copies itself for each token, which took 40% of a step
of 64 rows."""

from typing import Any

from torch import Tensor
from transformers import DynamicCache, PreTrainedConfig
from transformers.cache_utils import DynamicLayer

_SPARE = 32


class _RoomyLayer(DynamicLayer):
    """`keys` and `values` [rows, heads, positions, width] are views of buffers that have positions to spare."""

    _buffers: tuple[Tensor, ...] = ()

    def update(self, key_states: Tensor, value_states: Tensor, *args: Any, **kwargs: Any) -> tuple[Tensor, Tensor]:
        if not self.is_initialized:
            self.lazy_initialization(key_states, value_states)
        new, start = (key_states, value_states), self.get_seq_length()
        end = start + key_states.shape[-2]
        if not self._buffers or end > self._buffers[0].shape[-2]:
            room = end + max(_SPARE, end // 8)
            self._buffers = tuple(it.new_empty(*it.shape[:-2], room, it.shape[-1]) for it in new)
            for buffer, old in zip(self._buffers, (self.keys, self.values), strict=True):
                if start and old is not None:
                    buffer[..., :start, :] = old
        for buffer, states in zip(self._buffers, new, strict=True):
            buffer[..., start:end, :] = states
        keys, values = self.keys, self.values = tuple(buffer[..., :end, :] for buffer in self._buffers)
        return keys, values

    def reorder_cache(self, beam_idx: Any) -> None:
        super().reorder_cache(beam_idx)
        self._buffers = ()


def new_cache(config: PreTrainedConfig) -> DynamicCache:
    """Sliding-window layers are short already, and stay as they are."""
    cache = DynamicCache(config=config)
    cache.layers = [_RoomyLayer() if type(it) is DynamicLayer else it for it in cache.layers]  # type: ignore[no-untyped-call]
    return cache
