"""Take a concept to a stored, calibrated direction, reusing whatever an earlier start has done."""

import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path

import msgspec
import numpy as np
from msgspec import structs

from steertui.common import files, notices
from steertui.common.digest import digest
from steertui.common.errors import UserError
from steertui.common.jobs import Job, subjob
from steertui.concepts import concept_files
from steertui.concepts.concept import Concept
from steertui.directions.building.build import build
from steertui.directions.building.training import train
from steertui.directions.calibration.calibrate import calibrate
from steertui.directions.storage import store
from steertui.directions.storage.stored_direction import BUILDER, LayerVectors, Provenance, StoredDirection
from steertui.inputs.yaml_file import read_yaml
from steertui.model.model import Model
from steertui.model.sources.catalog import short_name
from steertui.steering.direction import Part, parse_layers
from steertui.trials.cache import Cache, Samples

_PATIENCE = 13.0
"""The seconds of building after which the pairs that are done make a first direction."""
_TRAINING_PROGRESS = 0.35


class _Checkpoint(msgspec.Struct):
    format: int
    key: str
    """A digest of all that the trained pushes depend on."""
    trained: tuple[Part, ...] = ()
    samples: Samples = {}


def find_stored(model: Model, concept: Concept) -> StoredDirection | None:
    """Find the concept's stored direction, whichever version of the builder made it."""
    stored = store.find(model.setup, concept.name, concept.digest())
    if stored and store.path_of(stored) != store.path_for(model.setup, concept.name) and _owns_fader(model, concept):
        store.put_on_fader(stored)
    return stored


def is_outdated(stored: StoredDirection) -> bool:
    """Tell whether today's builder should make a direction again. One of the user's own stays as it is."""
    provenance = stored.provenance
    return provenance.builder < BUILDER and not stored.has_user_choices and concept_files.is_shipped(provenance.name)


def _owns_fader(model: Model, concept: Concept) -> bool:
    """Tell whether a concept is its fader's own, and doesn't just borrow the name in a goal or with `--direction`."""
    if path := concept_files.available().get(concept.name):
        with suppress(UserError):
            return read_yaml(path, Concept).model_copy(update={"name": concept.name}).digest() == concept.digest()
        return False
    return not store.path_for(model.setup, concept.name).exists()


def from_file(model: Model, name: str, path: Path) -> StoredDirection:
    stored = store.read(path)
    check_model(model, stored, path)
    return replace(stored, provenance=structs.replace(stored.provenance, name=name))


def check_model(model: Model, stored: StoredDirection, path: Path) -> None:
    """Refuse a direction that was made for another model. `path` is its file, for the message."""
    source, here = stored.provenance.setup, model.setup
    same_model = source.revision == here.revision or stored.provenance.is_convertible_to(here, model.fingerprint)
    if not same_model or stored.by_layer.vectors.shape != (model.layer_count, model.hidden_size):
        raise UserError(
            f"{path} is a direction for another model: {short_name(source.model)} (revision {source.revision[:12]}), "
            f"not {short_name(here.model)} (revision {here.revision[:12]}). Build its concept on this model."
        )
    if source.revision != here.revision:
        notices.show(
            f"{path.stem} comes from {short_name(source.model)} in {source.precision}, where its range and verdict "
            "were found."
        )


def for_goal(model: Model, concept: Concept) -> Job[StoredDirection]:
    """Return the stored direction, or build one. It never takes the place of another concept's with the same name."""
    return find_stored(model, concept) or (yield from build_and_store(model, concept))


def save_tuned(stored: StoredDirection, layer: int, strength: float, mode: str = "add") -> None:
    """Store a tuning's winner. At a new layer the fluent range is unknown again, until the next calibration."""

    def with_tuning(on_disk: StoredDirection | None) -> StoredDirection:
        base = on_disk if on_disk and np.array_equal(on_disk.by_layer.vectors, stored.by_layer.vectors) else stored
        base = base.at_one_layer()
        calibration = base.calibration if base.direction(layer).calibrated else None
        pinned = base.provenance.pinned and calibration is not None
        tuned = structs.replace(
            base.provenance, provisional_layer=layer, tuned=(layer, strength), tuned_as=mode, pinned=pinned
        )
        return StoredDirection(tuned, base.by_layer, calibration)

    store.update(stored, with_tuning)
    store.put_on_fader(stored)


def build_and_store(
    model: Model, concept: Concept, on_early: Callable[[StoredDirection], None] | None = None, save: bool = True
) -> Job[StoredDirection]:
    """Build a direction, and store it if `save` is set. On a slow machine, `on_early` gets one from the first pairs."""
    spent = 0.0

    def with_provenance(by_layer: LayerVectors) -> StoredDirection:
        poles = (concept.poles.negative, concept.poles.positive) if concept.poles else None
        layer, strength = concept.first_layer(model.layer_count), concept.strength
        content = concept.model_dump(mode="json", exclude_none=True)
        now = datetime.now(UTC)
        provenance = Provenance(
            concept.name,
            now,
            BUILDER,
            model.setup,
            content,
            concept.digest(),
            poles,
            layer,
            strength,
            fingerprint=model.fingerprint,
        )
        return StoredDirection(provenance, by_layer)

    def offer(so_far: Callable[[], LayerVectors]) -> None:
        nonlocal on_early
        if on_early and spent > _PATIENCE:
            with suppress(UserError):  # The first pairs may not differ, though later ones do.
                on_early(with_provenance(so_far()))
                on_early = None

    job = build(model, concept, offer)
    while True:
        began = time.monotonic()
        try:
            progress = next(job)
        except StopIteration as stop:
            stored = with_provenance(stop.value)
            return _store_new(model, concept, stored) if save else stored
        spent += time.monotonic() - began
        yield progress


def _store_new(model: Model, concept: Concept, stored: StoredDirection) -> StoredDirection:
    """Store a new direction, unless another process has stored the concept's in the meantime."""
    owns_fader = _owns_fader(model, concept)
    as_variant = not owns_fader and not store.find(model.setup, concept.name, concept.digest())
    stored = store.update(stored, lambda on_disk: on_disk or stored, as_variant)
    if owns_fader:
        store.put_on_fader(stored)
    return stored


def build_and_calibrate(
    model: Model, concept: Concept, text: bytes, typed: str | None, calibrate: bool = True, rebuild: bool = False
) -> Job[StoredDirection]:
    """Build and calibrate, as far as that isn't done, and add the concept's `text` to the user's.

    `typed` names the layers that the user wants. A pinned or tuned layer stays, unless `rebuild` is set.
    """
    layers = None if typed is None else parse_layers(typed, model.layer_count)
    if (name := concept.name) in store.imported_names() - concept_files.available().keys():
        raise UserError(f"An imported vector, a feature or a probe is called {name} already. Rename the concept.")
    earlier = find_stored(model, concept)
    stored = earlier or (yield from subjob(build_and_store(model, concept), 0, 0.15 if calibrate else 1))
    concept_files.save(name, text)
    store.put_on_fader(stored)
    if earlier and calibrate and (rebuild or is_outdated(earlier)):
        return (yield from build_again(model, concept, earlier, layers))
    calibration = stored.calibration
    already_calibrated = calibration and (not layers or (stored.by_layer.span or (calibration.layer,)) == layers)
    if calibrate and not already_calibrated:
        return (yield from subjob(calibrate_and_store(model, concept, stored, layers), 0.15, 1))

    def pin(on_disk: StoredDirection | None) -> StoredDirection:
        if on_disk and on_disk.calibration == calibration:
            return replace(on_disk, provenance=structs.replace(on_disk.provenance, pinned=True))
        return on_disk or stored

    if layers and not stored.provenance.pinned:  # Calibration chose this very layer, and now the user has too.
        return store.update(stored, pin)
    return stored


def build_again(
    model: Model, concept: Concept, stored: StoredDirection, layers: Sequence[int] | None = None
) -> Job[StoredDirection]:
    """Build and calibrate from the start. The stored direction serves until the new one is whole."""
    rebuilt = yield from subjob(build_and_store(model, concept, save=False), 0, 0.15)
    return (yield from subjob(calibrate_and_store(model, concept, rebuilt, layers, replacing=stored), 0.15, 1))


def calibrate_and_store(
    model: Model,
    concept: Concept,
    stored: StoredDirection,
    layers: Sequence[int] | None = None,
    replacing: StoredDirection | None = None,
) -> Job[StoredDirection]:
    """Calibrate and store. Each batch of replies is saved, so a restart loses one at most.

    `layers` are where the user wants the direction. An imported one stays where it is. If the user imports, pins or
    tunes this direction in the meantime, that change stays, and is what this gives.
    """
    provenance, by_layer = stored.provenance, stored.by_layer
    checkpoint = store.path_of(stored).with_suffix(".calibrating")
    choices = (replacing or stored).choices()
    if provenance.origin:
        fixed_layer: int | None = provenance.provisional_layer
    else:
        tuned_layer = provenance.tuned[0] if provenance.tuned else None
        fixed_layer = layers[len(layers) // 2] if layers else tuned_layer
        by_layer = replace(by_layer, span=tuple(layers) if layers and len(layers) > 1 else (), trained=())
    trains = concept.method == "trained" and fixed_layer is None
    so_far = _Checkpoint(
        store.FORMAT, digest((BUILDER, trains, by_layer.vectors.tobytes(), by_layer.class_gap.tobytes()))
    )
    with suppress(OSError, msgspec.DecodeError):
        saved = msgspec.json.decode(checkpoint.read_bytes(), type=_Checkpoint)
        so_far = saved if (saved.key, saved.format) == (so_far.key, so_far.format) else so_far
    start = _TRAINING_PROGRESS if trains else 0.0
    if trains and not so_far.samples:
        so_far.trained = yield from subjob(
            train(model, provenance.name, by_layer, provenance.provisional_layer), 0, start
        )
    if so_far.trained:
        by_layer, fixed_layer = replace(by_layer, trained=so_far.trained), provenance.provisional_layer
    cache = Cache(so_far.samples, lambda: files.replace(checkpoint, msgspec.json.encode(so_far)))
    job = calibrate(model, concept, StoredDirection(provenance, by_layer), fixed_layer, cache)
    calibration = yield from subjob(job, start, 1)
    tuned = None if by_layer.span else provenance.tuned
    result = StoredDirection(structs.replace(provenance, pinned=bool(layers), tuned=tuned), by_layer, calibration)
    result = store.update(result, lambda on_disk: on_disk if on_disk and on_disk.choices() != choices else result)
    checkpoint.unlink(missing_ok=True)
    return result
