"""All that is known about one concept on one model."""

import re
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Any, Literal

from msgspec import Struct

from steertui.concepts.concept import Concept
from steertui.model import fingerprint as fingerprints
from steertui.model.backends.interface import Floats
from steertui.model.setup import Setup
from steertui.model.sources.catalog import short_name
from steertui.saes.feature import Feature
from steertui.scoring.statistics import Comparison
from steertui.steering.direction import Direction, Part, Verdict

BUILDER = 3
"""Raise this when building or calibrating would give another result, so that the shipped concepts are built again."""


@dataclass(frozen=True)
class LayerVectors:
    vectors: Floats  # [layers, hidden size], unit length
    class_gap: Floats  # [layers], as are the rest
    midpoint: Floats
    agreement: Floats
    """The mean cosine between one pair's difference and the direction."""
    d_prime: Floats
    """The sides' separation in standard deviations, on examples left out of the mean."""
    positive: tuple[str, ...]
    negative: tuple[str, ...]
    """The texts of the two sides, up to 1,000 of each. For a `system` concept, the model generated them."""
    span: tuple[int, ...] = ()
    """The layers, if the direction pushes at several at once. An imported one is 0 at the layers that it lacks."""
    trained: tuple[Part, ...] = ()
    """Pushes that were trained to go with the one at the direction's own layer."""

    @property
    def can_fit_scorer(self) -> bool:
        """Whether a scorer can be fitted on the texts. It can't on (A) and (B), which are on both sides."""
        shared = set(self.positive) & set(self.negative)
        return 2 * sum(text in shared for text in self.positive) < len(self.positive)

    def part(self, layer: int) -> Part:
        vector = self.vectors[layer].astype("<f4").tobytes()
        return Part(layer, float(self.class_gap[layer]), float(self.midpoint[layer]), vector)


class Faults(Struct, frozen=True):
    """How many steered replies fell short of good, by cause. Each is counted once."""

    no_trait: int
    off_prompt: int | None
    """This is None if there was no sentence encoder to check it."""
    broken: int


class Evidence(Comparison, frozen=True):
    """The lanes on prompts that neither building nor calibration used, at the recommended strength.

    The steered lane's figure is its rate of good replies, and the others' is their rate of showing the trait. Before
    format 3, which added `faults`, they were mean scores under a steady push at one end of the fluent range.
    """

    strength: float
    prompts: int
    faults: Faults | None = None


class Calibration(Struct, frozen=True):
    layer: int
    range: tuple[float, float]
    """The fluent strengths of a steady push."""
    evidence: Evidence | None
    tokens: int = 32
    """The token limit of the replies that it was found on."""
    baseline: float | None = None
    eased_range: tuple[float, float] | None = None
    recommended: float | None = None
    mode: str = "ease"
    """The mode, with any rule, of `eased_range`, `recommended` and the evidence."""

    @property
    def verdict(self) -> Verdict:
        if not self.evidence:
            return "untested"
        return "works" if self.evidence.works else "no effect found"


class Origin(Struct, frozen=True):
    """The source of a direction that was not built from a concept."""

    kind: Literal["import", "feature", "probe", "combination"]
    source: str
    feature: Feature | None = None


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
    """Whether the user chose the layer."""
    tuned: tuple[int, float] | None = None
    """The layer and strength that a tuning saved."""
    origin: Origin | None = None
    fingerprint: tuple[float, ...] = ()
    """The model's, by which its GGUF is recognised. Formats 1 and 2 have none."""
    tuned_as: str = "add"
    """The mode, with any rule, that the tuning searched."""

    def is_convertible_to(self, setup: Setup, fingerprint: tuple[float, ...]) -> bool:
        """Tell whether its model and another are a model and its GGUF, or two GGUFs of one model."""
        if not (self.setup.gguf or setup.gguf):
            return False
        if self.fingerprint and fingerprint:
            return fingerprints.match(self.fingerprint, fingerprint)
        names = (re.sub(r"[\W_]", "", short_name(name).lower()) for name in (self.setup.model, setup.model))
        shorter, longer = sorted(names, key=len)
        return shorter in longer


@dataclass(frozen=True)
class StoredDirection:
    provenance: Provenance
    by_layer: LayerVectors
    calibration: Calibration | None = None

    @property
    def has_user_choices(self) -> bool:
        """Whether the user imported, pinned or tuned it. Building the concept again wouldn't restore that."""
        return bool(self.provenance.origin or self.provenance.pinned or self.provenance.tuned)

    def concept(self) -> Concept:
        """Return its concept. An imported direction may have one that scores it, and otherwise has only a name."""
        content = self.provenance.concept | {"name": self.provenance.name}
        has_contrast = content.keys() & {"pairs", "texts", "prompts", "system"}
        return Concept.model_validate(content) if has_contrast else Concept.model_construct(name=self.provenance.name)

    def at_one_layer(self) -> "StoredDirection":
        """Leave out the further layers, and with them a calibration that was of them all."""
        if not (self.by_layer.span or self.by_layer.trained):
            return self
        return StoredDirection(self.provenance, replace(self.by_layer, span=(), trained=()))

    def choices(self) -> object:
        """Return a value that changes whenever the user imports, pins or tunes this direction."""
        imported_at = self.provenance.built if self.provenance.origin else None
        pinned_layer = self.direction().layer if self.provenance.pinned else None
        return imported_at, pinned_layer, self.by_layer.span, self.provenance.tuned, self.provenance.tuned_as

    def curves(self) -> dict[str, list[float]]:
        """Return the statistics by layer, under their titles. An imported vector has none."""
        by_layer = self.by_layer
        statistics = {} if self.provenance.origin else {"class gap": by_layer.class_gap}
        if statistics and min(len(by_layer.positive), len(by_layer.negative)) > 1:  # One pair has none to hold out.
            statistics |= {"cosine agreement": by_layer.agreement, "d′ (held out)": by_layer.d_prime}
        return {title: values.tolist() for title, values in statistics.items()}

    def direction(self, layer: int | None = None) -> Direction:
        """Make the direction that its fader gets, or would get if it were moved to another layer."""
        provenance = self.provenance
        if layer is None:
            layer = self.calibration.layer if self.calibration else provenance.provisional_layer
        calibration = self.calibration if self.calibration and self.calibration.layer == layer else None
        strength, tuned = provenance.provisional_strength, provenance.tuned
        part = self.by_layer.part(layer)
        return Direction(
            name=provenance.name,
            layer=layer,
            class_gap=part.class_gap,
            midpoint=part.midpoint,
            range=calibration.range if calibration else (-strength, strength),
            poles=provenance.poles,
            verdict=calibration.verdict if calibration else "untested",
            calibrated=calibration is not None,
            vector=part.vector,
            tuned=tuned[1] if tuned and tuned[0] == layer else None,
            others=tuple(self.by_layer.part(other) for other in self.by_layer.span if other != layer),
            feature=provenance.origin.feature if provenance.origin else None,
            baseline=calibration.baseline if calibration else None,
            eased_range=calibration.eased_range if calibration else None,
            recommended=calibration.recommended if calibration else None,
            trained=self.by_layer.trained,
            recommended_as=calibration.mode if calibration else "ease",
            tuned_as=provenance.tuned_as,
        )
