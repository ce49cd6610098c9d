"""An SAE of one layer's output, in one form whoever published it."""

import hashlib
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from steertui.model.backends.interface import Floats
from steertui.saes.feature import Feature, Scaling


def scaled(hidden: Floats, scaling: Scaling) -> tuple[Floats, Floats]:
    """What an SAE reads of [positions, width], and by position what it scales its output by."""
    scale = np.ones(len(hidden), np.float32)
    if scaling == "constant_norm_rescale":
        scale = np.maximum(np.linalg.norm(hidden, axis=-1) / np.float32(hidden.shape[-1] ** 0.5), np.float32(1e-30))
        return hidden / scale[:, None], scale
    if scaling == "layer_norm":
        scale = hidden.std(-1, ddof=1)
        return (hidden - hidden.mean(-1, keepdims=True)) / (scale[:, None] + np.float32(1e-5)), scale
    return hidden, scale


@dataclass(frozen=True)
class Sae:
    source: str
    layer: int
    """It reads this layer's output."""
    named_layer: int
    """The layer in its name. That is the next one, if it is said to read a layer's input."""
    encoder: Floats  # [features, width], as is the decoder
    decoder: Floats
    bias: Floats  # [features], as is the threshold
    threshold: Floats
    """0 makes it a ReLU."""
    top: int | None = None
    scaling: Scaling = "none"

    @cached_property
    def digest(self) -> str:
        sample = self.encoder[:: max(1, len(self.encoder) // 256)]
        return hashlib.sha256(sample.tobytes() + self.bias.tobytes() + repr(self.top).encode()).hexdigest()[:16]

    def encode(self, hidden: Floats) -> Floats:
        """From [positions, width] to [positions, features]."""
        import torch  # NumPy's product has threads of its own, which would spin against the model's.

        read = torch.from_numpy(scaled(hidden, self.scaling)[0])
        before = (read @ torch.from_numpy(self.encoder).T).numpy() + self.bias
        fires = before > self.threshold
        if self.top:
            fires &= before >= np.partition(before, -self.top, axis=1)[:, -self.top, None]
        result: Floats = before * fires
        return result

    def feature(self, index: int, unit: float, scale: float) -> Feature:
        numbers = self.encoder[index].astype("<f4").tobytes(), float(self.bias[index]), float(self.threshold[index])
        return Feature(self.source, self.digest, index, unit, *numbers, self.scaling, scale, self.top)
