"""Put a vector that no concept built on a fader: an imported one, an SAE's feature, or a probe."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime

import numpy as np

from steertui.common.errors import UserError
from steertui.common.jobs import Job
from steertui.concepts import concept_files
from steertui.concepts.concept import Concept
from steertui.concepts.prompt_sets import CALIBRATION
from steertui.directions.storage import store
from steertui.directions.storage.stored_direction import BUILDER, LayerVectors, Origin, Provenance, StoredDirection
from steertui.model.activations import each_token
from steertui.model.backends.interface import Floats
from steertui.model.model import Model
from steertui.steering.direction import PROVISIONAL_RANGE, checked_name

USUAL_GAP = 0.2
"""A concept's typical class gap, as a fraction of the length of its layer's output."""
_LARGEST_SCALE = 10.0
"""Up to this scale, calibration tries nothing past the faders' limit."""


@dataclass(frozen=True)
class ImportedVector:
    name: str
    origin: Origin
    pushes: Mapping[int, Floats]
    """The vector that strength 1 adds, by layer."""
    description: str = ""
    poles: tuple[str, str] | None = None
    midpoints: Mapping[int, float] = field(default_factory=dict)
    concept: Concept | None = None
    sides: tuple[Sequence[str], Sequence[str]] = ((), ())
    """Either a concept or the texts of two sides give the vector a scorer, and so a verdict."""


def unused_name(typed: str) -> str:
    if (name := checked_name(typed)) in concept_files.available():
        raise UserError(f"A concept is called {name} already. Choose another name.")
    return name


def usual_gaps(model: Model, layers: Sequence[int]) -> Job[Floats]:
    """Estimate a typical class gap at each of these layers, as a yardstick for a vector that has none."""
    outputs = yield from each_token(model, model.chat.prompt(" ".join(CALIBRATION[:2])), layers)
    result: Floats = USUAL_GAP * np.median(np.linalg.norm(outputs[:, 1:], axis=-1), axis=1)
    return result


def round_number(near: float) -> float:
    """Compute the nearest number that is 1, 2 or 5 times a power of ten."""
    power = math.floor(math.log10(near))
    return min((float(f"{lead}e{power}") for lead in (1, 2, 5, 10)), key=lambda number: abs(math.log(number / near)))


def store_import(model: Model, imported: ImportedVector) -> Job[StoredDirection]:
    """Store an imported vector, not yet calibrated. One that it replaces is kept in `replaced/`."""
    layers, concept = sorted(imported.pushes), imported.concept
    vectors = np.zeros((model.layer_count, model.hidden_size), np.float32)
    gaps, midpoints, unknown = np.zeros((3, model.layer_count), np.float32)
    for layer in layers:
        gaps[layer] = np.linalg.norm(imported.pushes[layer])
        vectors[layer] = imported.pushes[layer] / gaps[layer]
        midpoints[layer] = imported.midpoints.get(layer, 0)
    typical_gaps = yield from usual_gaps(model, layers)
    size = float((gaps[layers] / typical_gaps).sum())
    positive, negative = concept.sides() if concept and not concept.system else imported.sides
    content = concept.model_dump(mode="json", exclude_none=True) if concept else {}
    provenance = Provenance(
        name=imported.name,
        built=datetime.now(UTC),
        builder=BUILDER,
        setup=model.setup,
        concept=content | {"name": imported.name, "description": imported.description},
        digest="",
        poles=(concept.poles.negative, concept.poles.positive) if concept and concept.poles else imported.poles,
        provisional_layer=layers[len(layers) // 2],
        provisional_strength=PROVISIONAL_RANGE[1] * min(_LARGEST_SCALE, round_number(1 / size)),
        origin=imported.origin,
        fingerprint=model.fingerprint,
    )
    span = tuple(layers) if len(layers) > 1 else ()
    by_layer = LayerVectors(vectors, gaps, midpoints, unknown, unknown, tuple(positive), tuple(negative), span)
    stored = StoredDirection(provenance, by_layer)
    store.update(stored, lambda on_disk: stored)
    concept_files.remember(imported.name)
    return stored
