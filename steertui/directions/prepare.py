"""Take a concept to a stored, calibrated direction, reusing whatever an earlier start has done."""

import hashlib
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path

import msgspec
import numpy as np

from steertui.common import files
from steertui.common.errors import UserError
from steertui.common.jobs import Job, subjob
from steertui.directions import concept_files, store
from steertui.directions.build import build
from steertui.directions.calibration.calibrate import calibrate
from steertui.directions.calibration.search import Replies
from steertui.directions.concept import Concept
from steertui.directions.stored_direction import BUILDER, LayerVectors, Provenance, StoredDirection
from steertui.directions.trial import Trial
from steertui.engine.completions import Completion
from steertui.inputs.yaml_file import read_yaml
from steertui.model.catalog import short_name
from steertui.model.model import Model
from steertui.steering.direction import PROVISIONAL_RANGE, parse_layers

_PATIENCE = 13.0
"""Seconds of building after which the pairs read so far make a first direction."""


class _Checkpoint(msgspec.Struct):
    format: int
    key: str
    """A digest of all that the replies depend on."""
    notes: list[tuple[Trial, Completion]]


def find_stored(model: Model, concept: Concept) -> StoredDirection | None:
    """The concept's stored direction, whichever version of the builder made it."""
    record = store.find(model.setup, concept.name, concept.digest())
    if record and store.path_of(record) != store.path_for(model.setup, concept.name) and _owns_fader(model, concept):
        store.put_on_fader(record)
    return record


def is_outdated(record: StoredDirection) -> bool:
    """Whether a direction is to be made again by today's builder. One of the user's own stays as it is."""
    about = record.provenance
    return about.builder < BUILDER and not record.chosen and concept_files.is_shipped(about.name)


def _owns_fader(model: Model, concept: Concept) -> bool:
    """False for a concept that only borrows a fader's name, in a goal or through `--direction`."""
    if path := concept_files.available().get(concept.name):
        with suppress(UserError):
            return read_yaml(path, Concept).model_copy(update={"name": concept.name}).digest() == concept.digest()
        return False
    return not store.path_for(model.setup, concept.name).exists()


def from_file(model: Model, name: str, path: Path) -> StoredDirection:
    record = store.read(path)
    source, here = record.provenance.setup, model.setup
    if source.revision != here.revision or record.by_layer.vectors.shape != (model.layer_count, model.hidden_size):
        raise UserError(
            f"{path} is a direction for another model: {short_name(source.model)} (revision {source.revision[:12]}), "
            f"not {short_name(here.model)} (revision {here.revision[:12]}). Build its concept on this model."
        )
    return replace(record, provenance=msgspec.structs.replace(record.provenance, name=name))


def for_testing(model: Model, concept: Concept) -> Job[StoredDirection]:
    """The stored direction, or a new one. That never takes the place of another concept's with the same name."""
    record = find_stored(model, concept) or (yield from build_and_store(model, concept))
    if record.by_layer.span:  # A goal searches single layers.
        return StoredDirection(record.provenance, replace(record.by_layer, span=()))
    return record


def save_tuned(record: StoredDirection, layer: int, strength: float) -> None:
    """At a new layer the fluent range is unknown again, until the next calibration."""

    def tuned(stored: StoredDirection | None) -> StoredDirection:
        now = stored if stored and np.array_equal(stored.by_layer.vectors, record.by_layer.vectors) else record
        stays = now.calibration is not None and now.calibration.layer == layer and not now.by_layer.span
        about = msgspec.structs.replace(
            now.provenance, provisional_layer=layer, tuned=(layer, strength), pinned=now.provenance.pinned and stays
        )
        return StoredDirection(about, replace(now.by_layer, span=()), now.calibration if stays else None)

    store.update(record, tuned)
    store.put_on_fader(record)


def build_and_store(
    model: Model, concept: Concept, early: Callable[[StoredDirection], None] | None = None, keep: bool = True
) -> Job[StoredDirection]:
    """Build, and with `keep` store. On a slow machine, `early` first gets a direction from a few pairs."""
    spent = 0.0

    def record(result: LayerVectors) -> StoredDirection:
        poles = (concept.poles.negative, concept.poles.positive) if concept.poles else None
        layer = concept.first_layer(model.layer_count)
        content = concept.model_dump(mode="json", exclude_none=True)
        now = datetime.now(UTC)
        return StoredDirection(
            Provenance(
                concept.name, now, BUILDER, model.setup, content, concept.digest(), poles, layer, concept.strength
            ),
            result,
        )

    def offer(so_far: Callable[[], LayerVectors]) -> None:
        nonlocal early
        if early and spent > _PATIENCE:
            with suppress(UserError):  # The first pairs may not differ, though later ones do.
                early(record(so_far()))
                early = None

    job = build(model, concept, offer)
    while True:
        began = time.monotonic()
        try:
            share = next(job)
        except StopIteration as stop:
            whole = record(stop.value)
            return _kept(model, concept, whole) if keep else whole
        spent += time.monotonic() - began
        yield share


def _kept(model: Model, concept: Concept, record: StoredDirection) -> StoredDirection:
    """Store a new direction, unless another process has stored the concept's in the meantime."""
    owns_fader = _owns_fader(model, concept)
    as_variant = not owns_fader and not store.find(model.setup, concept.name, concept.digest())
    record = store.update(record, lambda stored: stored or record, as_variant)
    if owns_fader:
        store.put_on_fader(record)
    return record


def build_and_calibrate(
    model: Model, concept: Concept, text: bytes, typed: str | None, calibrate: bool = True, rebuild: bool = False
) -> Job[StoredDirection]:
    """Build and calibrate, as far as that isn't done, and add the concept's `text` to the user's.

    `typed` names the layers that the user wants. A pinned or tuned layer stays, unless `rebuild` is set.
    """
    layers = None if typed is None else parse_layers(typed, model.layer_count)
    if concept.name in store.imported_names() - concept_files.available().keys():
        raise UserError(
            f"An imported vector, a feature or a probe is called {concept.name} already. Rename the concept."
        )
    stored = find_stored(model, concept)
    record = stored or (yield from subjob(build_and_store(model, concept), 0, 0.15))
    concept_files.save(concept.name, text)
    store.put_on_fader(record)
    if stored and calibrate and (rebuild or is_outdated(stored)):
        return (yield from build_again(model, concept, stored, layers))
    found = record.calibration
    if calibrate and not (found and (not layers or (record.by_layer.span or (found.layer,)) == layers)):
        return (yield from subjob(calibrate_and_store(model, concept, record, layers), 0.15, 1))
    if layers and not record.provenance.pinned:  # Calibration chose this very layer, and now the user has too.
        return store.update(record, lambda now: _pinned(now) if now and now.calibration == found else now or record)
    return record


def _pinned(record: StoredDirection) -> StoredDirection:
    return replace(record, provenance=msgspec.structs.replace(record.provenance, pinned=True))


def build_again(
    model: Model, concept: Concept, stored: StoredDirection, layers: Sequence[int] | None = None
) -> Job[StoredDirection]:
    """Build and calibrate from the start. The stored direction serves until the new one is whole."""
    record = yield from subjob(build_and_store(model, concept, keep=False), 0, 0.15)
    return (yield from subjob(calibrate_and_store(model, concept, record, layers, replacing=stored), 0.15, 1))


def concept_of(record: StoredDirection) -> Concept:
    """A direction from elsewhere may have a concept that scores it. Without one it has only a name."""
    stored = record.provenance.concept | {"name": record.provenance.name}
    whole = stored.keys() & {"pairs", "prompts", "system"}
    return Concept.model_validate(stored) if whole else Concept.model_construct(name=record.provenance.name)


def calibrate_and_store(
    model: Model,
    concept: Concept,
    record: StoredDirection,
    layers: Sequence[int] | None = None,
    replacing: StoredDirection | None = None,
) -> Job[StoredDirection]:
    """Calibrate and store. Each batch of replies is saved, so a restart loses one at most.

    `layers` are where the user wants it. A direction from elsewhere stays where it is. If the user imports, pins or
    tunes this direction in the meantime, that change stays, and is what this gives.
    """
    about, checkpoint = record.provenance, store.path_of(record).with_suffix(".calibrating")
    choices = (replacing or record).choices()
    if not about.origin:
        record = replace(record, by_layer=replace(record.by_layer, span=tuple(layers) if layers and layers[1:] else ()))
    scale = about.provisional_strength / PROVISIONAL_RANGE[1] if about.origin else 1.0
    depends_on = (
        BUILDER,
        record.by_layer.span,
        scale,
        record.by_layer.vectors.tobytes(),
        record.by_layer.class_gap.tobytes(),
    )
    key = hashlib.sha256(msgspec.json.encode(depends_on)).hexdigest()
    notes: Replies = {}
    with suppress(OSError, msgspec.DecodeError):
        saved = msgspec.json.decode(checkpoint.read_bytes(), type=_Checkpoint)
        if saved.key == key and saved.format <= store.FORMAT:
            notes = dict(saved.notes)

    def keep() -> None:
        files.replace(checkpoint, msgspec.json.encode(_Checkpoint(store.FORMAT, key, [*notes.items()])))

    fixed = layers[len(layers) // 2] if layers else about.tuned[0] if about.tuned else None
    if about.origin:
        fixed = about.provisional_layer
    found = yield from calibrate(model, concept, record.by_layer, fixed, notes, keep, scale)
    pinned = msgspec.structs.replace(about, pinned=bool(layers), tuned=None if record.by_layer.span else about.tuned)
    result = StoredDirection(pinned, record.by_layer, found)
    result = store.update(result, lambda now: now if now and now.choices() != choices else result)
    checkpoint.unlink(missing_ok=True)
    return result
