"""Put a vector that no concept built on a fader: an imported one, an SAE's feature, or a probe."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime

import numpy as np

from steertui.common.errors import UserError
from steertui.common.jobs import Job
from steertui.directions import concept_files, store
from steertui.directions.concept import Concept
from steertui.directions.prompt_sets import CALIBRATION
from steertui.directions.stored_direction import BUILDER, LayerVectors, Origin, Provenance, StoredDirection
from steertui.model.activations import each_token
from steertui.model.backends.interface import Floats
from steertui.model.model import Model
from steertui.steering.direction import PROVISIONAL_RANGE, checked_name

USUAL_GAP = 0.2
"""About what a concept's class gap is, as a share of the length of its layer's output."""
_LARGEST_SCALE = 10.0
"""With this, calibration tries nothing past the faders' limit."""


@dataclass(frozen=True)
class ImportedVector:
    name: str
    origin: Origin
    pushes: Mapping[int, Floats]
    """By layer, what strength 1 adds."""
    description: str = ""
    poles: tuple[str, str] | None = None
    midpoints: Mapping[int, float] = field(default_factory=dict)
    concept: Concept | None = None
    sides: tuple[Sequence[str], Sequence[str]] = ((), ())
    """Either of these two gives it a scorer, and so a verdict."""


def free_name(typed: str) -> str:
    if (name := checked_name(typed)) in concept_files.available():
        raise UserError(f"A concept is called {name} already. Choose another name.")
    return name


def usual_gaps(model: Model, layers: Sequence[int]) -> Job[Floats]:
    outputs = yield from each_token(model, model.chat.prompt(" ".join(CALIBRATION[:2])), layers)
    result: Floats = USUAL_GAP * np.median(np.linalg.norm(outputs[:, 1:], axis=-1), axis=1)
    return result


def round_number(near: float) -> float:
    """1, 2 or 5 times a power of ten."""
    power = math.floor(math.log10(near))
    return min((float(f"{it}e{power}") for it in (1, 2, 5, 10)), key=lambda it: abs(math.log(it / near)))


def store_import(model: Model, brought: ImportedVector) -> Job[StoredDirection]:
    """Store it, not yet calibrated. One that it replaces is kept in `replaced/`."""
    layers, count = sorted(brought.pushes), model.layer_count
    vectors, gaps, midpoints = np.zeros((count, model.hidden_size), np.float32), *np.zeros((2, count), np.float32)
    for layer in layers:
        gaps[layer] = np.linalg.norm(brought.pushes[layer])
        vectors[layer], midpoints[layer] = brought.pushes[layer] / gaps[layer], brought.midpoints.get(layer, 0)
    size = float((gaps[layers] / (yield from usual_gaps(model, layers))).sum())
    concept, unknown = brought.concept, np.zeros(count, np.float32)
    positive, negative = concept.sides() if concept and not concept.system else brought.sides
    about = concept.model_dump(mode="json", exclude_none=True) if concept else {}
    provenance = Provenance(
        name=brought.name,
        built=datetime.now(UTC),
        builder=BUILDER,
        setup=model.setup,
        concept=about | {"name": brought.name, "description": brought.description},
        digest="",
        poles=(concept.poles.negative, concept.poles.positive) if concept and concept.poles else brought.poles,
        provisional_layer=layers[len(layers) // 2],
        provisional_strength=PROVISIONAL_RANGE[1] * min(_LARGEST_SCALE, round_number(1 / size)),
        origin=brought.origin,
    )
    span = tuple(layers) if layers[1:] else ()
    record = StoredDirection(
        provenance, LayerVectors(vectors, gaps, midpoints, unknown, unknown, tuple(positive), tuple(negative), span)
    )
    store.update(record, lambda earlier: record)
    concept_files.remember(brought.name)
    return record
