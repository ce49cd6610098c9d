"""One feature of an SAE, as a fader holds it and as a search finds it. This module imports nothing slow."""

from dataclasses import dataclass
from typing import Annotated, Literal, TypeAlias

from msgspec import Meta, Struct

from steertui.common.text import one_line

Scaling: TypeAlias = Literal["none", "constant_norm_rescale", "layer_norm"]


class Feature(Struct, frozen=True):
    """Everything needed to compute the activation of one feature of a sparse autoencoder (SAE)."""

    sae: str
    digest: str
    """A digest of the weights. `sae` says where the SAE is, and this tells whether it is still the same one."""
    index: Annotated[int, Meta(ge=0)]
    unit: Annotated[float, Meta(gt=0)]
    """The activation that strength 1 stands for."""
    encoder: bytes
    bias: float
    threshold: float
    scaling: Scaling
    scale: Annotated[float, Meta(gt=0)]
    """The factor that the scaling usually comes to. The class gap includes it."""
    top: int | None
    """The feature fires only while it is among this many strongest ones. Deciding that takes the whole SAE."""


@dataclass(frozen=True)
class FeatureMatch:
    index: int
    label: str
    activation: float | None = None
    token: str = ""
    """The token of the searched text on which the feature fires most."""

    def __str__(self) -> str:
        fired = "" if self.activation is None else f"{self.activation:>8.4g} on {f'‘{one_line(self.token)}’':<14}"
        return f"{self.index:>7} {fired} {self.label}".rstrip()
