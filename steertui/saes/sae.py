"""An SAE of one layer's output, in one form whoever published it."""

import hashlib
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from steertui.model.backends.interface import Floats
from steertui.saes.feature import Feature, Scaling


def scaled(hidden: Floats, scaling: Scaling) -> tuple[Floats, Floats]:
    """Return an SAE's input for `hidden` [positions, hidden size], and the factor on its output at each position."""
    if scaling == "constant_norm_rescale":
        scale = np.maximum(np.linalg.norm(hidden, axis=-1) / np.float32(hidden.shape[-1] ** 0.5), np.float32(1e-30))
        return hidden / scale[:, None], scale
    if scaling == "layer_norm":
        scale = hidden.std(-1, ddof=1)
        return (hidden - hidden.mean(-1, keepdims=True)) / (scale[:, None] + np.float32(1e-5)), scale
    return hidden, np.ones(len(hidden), np.float32)


@dataclass(frozen=True)
class Sae:
    source: str
    layer: int
    """The layer whose output the SAE encodes."""
    named_layer: int
    """The layer in the SAE's name. It is `layer` + 1 if the publisher names the layer whose input is encoded."""
    encoder: Floats  # [features, hidden size], as is the decoder
    decoder: Floats
    bias: Floats  # [features], as is the threshold
    threshold: Floats
    """A feature fires only above its threshold. A threshold of 0 makes that a ReLU."""
    top: int | None = None
    scaling: Scaling = "none"

    @cached_property
    def digest(self) -> str:
        sample = self.encoder[:: max(1, len(self.encoder) // 256)]
        return hashlib.sha256(sample.tobytes() + self.bias.tobytes() + repr(self.top).encode()).hexdigest()[:16]

    def encode(self, hidden: Floats) -> Floats:
        """Turn `hidden` [positions, hidden size] into feature activations [positions, features]."""
        import torch  # NumPy's product has threads of its own, which would spin against the model's.

        inputs = torch.from_numpy(scaled(hidden, self.scaling)[0])
        pre_activations = (inputs @ torch.from_numpy(self.encoder).T).numpy() + self.bias
        fires = pre_activations > self.threshold
        if self.top:
            fires &= pre_activations >= np.partition(pre_activations, -self.top, axis=1)[:, -self.top, None]
        result: Floats = pre_activations * fires
        return result

    def feature(self, index: int, unit: float, scale: float) -> Feature:
        encoder = self.encoder[index].astype("<f4").tobytes()
        bias, threshold = float(self.bias[index]), float(self.threshold[index])
        return Feature(self.source, self.digest, index, unit, encoder, bias, threshold, self.scaling, scale, self.top)
