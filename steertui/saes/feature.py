"""One feature of an SAE, as a fader holds it and as a search finds it. This module imports nothing slow."""

from dataclasses import dataclass
from typing import Annotated, Literal, TypeAlias

from msgspec import Meta, Struct

from steertui.common.text import one_line

Scaling: TypeAlias = Literal["none", "constant_norm_rescale", "layer_norm"]


class Feature(Struct, frozen=True):
    """How to read one feature of a sparse autoencoder (SAE)."""

    sae: str
    digest: str
    """Where the SAE is, and what it is."""
    index: Annotated[int, Meta(ge=0)]
    unit: Annotated[float, Meta(gt=0)]
    """The activation that strength 1 stands for."""
    encoder: bytes
    bias: float
    threshold: float
    scaling: Scaling
    scale: Annotated[float, Meta(gt=0)]
    """What that scaling usually comes to. The class gap holds it."""
    top: int | None
    """It fires only while among this many strongest. Telling that takes the whole SAE."""


@dataclass(frozen=True)
class FeatureMatch:
    index: int
    label: str
    activation: float | None = None
    token: str = ""
    """Where in a text it fires most."""

    def __str__(self) -> str:
        fired = "" if self.activation is None else f"{self.activation:>8.4g} on {f'‘{one_line(self.token)}’':<14}"
        return f"{self.index:>7} {fired} {self.label}".rstrip()
