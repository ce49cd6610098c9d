"""All that is known about one concept on one model."""

from dataclasses import dataclass
from datetime import datetime
from typing import Any, TypeAlias

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from steertui.directions.direction import Direction, Verdict
from steertui.evaluate.statistics import Estimate
from steertui.model.setup import Setup

Floats: TypeAlias = NDArray[np.float32]

BUILDER = 1
"""Raise it when building or calibrating would give another result, so that cached ones are made again."""


@dataclass(frozen=True)
class Built:
    vectors: Floats  # [layers, width], unit length
    class_gap: Floats  # [layers], as are the rest
    midpoint: Floats
    agreement: Floats
    """The mean cosine between one pair's difference and the direction."""
    d_prime: Floats
    """The sides' separation in standard deviations, on examples left out of the mean."""
    positive: tuple[str, ...]
    negative: tuple[str, ...]
    """The texts of the two sides. For a `system` concept, the model wrote them."""


class Evidence(Struct, frozen=True):
    """Scores on prompts that neither building nor calibration used, at one end of the fluent range."""

    strength: float
    prompts: int
    steered: Estimate
    control: Estimate
    plain: Estimate
    over_control: Estimate
    over_plain: Estimate
    """These two are paired differences, counted positive in the direction of the push."""

    @property
    def works(self) -> bool:
        return self.over_control.low > 0 and self.over_plain.low > 0


class Calibration(Struct, frozen=True):
    layer: int
    range: tuple[float, float]
    evidence: Evidence | None

    @property
    def verdict(self) -> Verdict:
        if not self.evidence:
            return "untested"
        return "works" if self.evidence.works else "no effect found"


class Provenance(Struct, frozen=True):
    name: str
    built: datetime
    builder: int
    setup: Setup
    concept: dict[str, Any]
    digest: str
    poles: tuple[str, str] | None
    provisional_layer: int
    provisional_strength: float
    pinned: bool = False
    """The user chose the layer."""
    tuned: tuple[int, float] | None = None
    """The layer and strength that a tuning saved."""


@dataclass(frozen=True)
class Record:
    provenance: Provenance
    built: Built
    calibration: Calibration | None = None

    def direction(self) -> Direction:
        found = self.calibration
        layer = found.layer if found else self.provenance.provisional_layer
        strength, tuned = self.provenance.provisional_strength, self.provenance.tuned
        return Direction(
            name=self.provenance.name,
            layer=layer,
            class_gap=float(self.built.class_gap[layer]),
            midpoint=float(self.built.midpoint[layer]),
            range=found.range if found else (-strength, strength),
            poles=self.provenance.poles,
            verdict=found.verdict if found else "untested",
            calibrated=found is not None,
            vector=self.built.vectors[layer].astype("<f4").tobytes(),
            tuned=tuned[1] if tuned and tuned[0] == layer else None,
        )
