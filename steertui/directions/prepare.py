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

from steertui import files
from steertui.directions import concepts, store
from steertui.directions.build import build
from steertui.directions.calibrate import Notes, calibrate
from steertui.directions.cases import Case
from steertui.directions.concept import Concept
from steertui.directions.direction import PROVISIONAL_RANGE, parse_layers
from steertui.directions.record import BUILDER, Built, Provenance, Record
from steertui.engine.trials import Written
from steertui.errors import UserError
from steertui.model.catalog import short
from steertui.model.load import Model
from steertui.work import Work, part
from steertui.yamlfile import read_yaml

_PATIENCE = 13.0
"""Seconds of building after which the pairs read so far make a first direction."""


class _Checkpoint(msgspec.Struct):
    format: int
    key: str
    """A digest of all that the replies depend on."""
    notes: list[tuple[Case, Written]]


def cached(model: Model, concept: Concept) -> Record | None:
    """The concept's stored direction, whichever version of the builder made it."""
    record = store.find(model.setup, concept.name, concept.digest())
    if record and store.path_of(record) != store.path_for(model.setup, concept.name) and _owns_fader(model, concept):
        store.put_on_fader(record)
    return record


def outdated(record: Record) -> bool:
    """Whether a direction is to be made again by today's builder. One of the user's own stays as it is."""
    about = record.provenance
    return about.builder < BUILDER and not record.chosen and concepts.is_shipped(about.name)


def _owns_fader(model: Model, concept: Concept) -> bool:
    """False for a concept that only borrows a fader's name, in a goal or through `--direction`."""
    if path := concepts.available().get(concept.name):
        with suppress(UserError):
            return read_yaml(path, Concept).model_copy(update={"name": concept.name}).digest() == concept.digest()
        return False
    return not store.path_for(model.setup, concept.name).exists()


def from_file(model: Model, name: str, path: Path) -> Record:
    record = store.read(path)
    source, here = record.provenance.setup, model.setup
    if source.revision != here.revision or record.built.vectors.shape != (len(model.layers), model.width):
        raise UserError(
            f"{path} is a direction for another model: {short(source.model)} (revision {source.revision[:12]}), "
            f"not {short(here.model)} (revision {here.revision[:12]}). Build its concept on this model."
        )
    return replace(record, provenance=msgspec.structs.replace(record.provenance, name=name))


def for_testing(model: Model, concept: Concept) -> Work[Record]:
    """The stored direction, or a new one. That never takes the place of another concept's with the same name."""
    record = cached(model, concept) or (yield from built(model, concept))
    if record.built.span:  # A goal searches single layers.
        return Record(record.provenance, replace(record.built, span=()))
    return record


def save_tuned(record: Record, layer: int, strength: float) -> None:
    """At a new layer the fluent range is unknown again, until the next calibration."""

    def tuned(stored: Record | None) -> Record:
        now = stored if stored and np.array_equal(stored.built.vectors, record.built.vectors) else record
        stays = now.calibration is not None and now.calibration.layer == layer and not now.built.span
        about = msgspec.structs.replace(
            now.provenance, provisional_layer=layer, tuned=(layer, strength), pinned=now.provenance.pinned and stays
        )
        return Record(about, replace(now.built, span=()), now.calibration if stays else None)

    store.update(record, tuned)
    store.put_on_fader(record)


def built(
    model: Model, concept: Concept, early: Callable[[Record], None] | None = None, keep: bool = True
) -> Work[Record]:
    """Build, and with `keep` store. On a slow machine, `early` first gets a direction from a few pairs."""
    spent = 0.0

    def record(result: Built) -> Record:
        poles = (concept.poles.negative, concept.poles.positive) if concept.poles else None
        layer = concept.first_layer(len(model.layers))
        content = concept.model_dump(mode="json", exclude_none=True)
        now = datetime.now(UTC)
        return Record(
            Provenance(
                concept.name, now, BUILDER, model.setup, content, concept.digest(), poles, layer, concept.strength
            ),
            result,
        )

    def offer(so_far: Callable[[], Built]) -> None:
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


def _kept(model: Model, concept: Concept, record: Record) -> Record:
    """Store a new direction, unless another process has stored the concept's in the meantime."""
    owns_fader = _owns_fader(model, concept)
    as_variant = not owns_fader and not store.find(model.setup, concept.name, concept.digest())
    record = store.update(record, lambda stored: stored or record, as_variant)
    if owns_fader:
        store.put_on_fader(record)
    return record


def whole(
    model: Model, concept: Concept, text: bytes, typed: str | None, calibrate: bool = True, rebuild: bool = False
) -> Work[Record]:
    """Build and calibrate, as far as that isn't done, and add the concept's `text` to the user's.

    `typed` names the layers that the user wants. A pinned or tuned layer stays, unless `rebuild` is set.
    """
    layers = None if typed is None else parse_layers(typed, len(model.layers))
    if concept.name in store.brought_names() - concepts.available().keys():
        raise UserError(
            f"An imported vector, a feature or a probe is called {concept.name} already. Rename the concept."
        )
    stored = cached(model, concept)
    record = stored or (yield from part(built(model, concept), 0, 0.15))
    concepts.keep(concept.name, text)
    store.put_on_fader(record)
    if stored and calibrate and (rebuild or outdated(stored)):
        return (yield from rebuilt(model, concept, stored, layers))
    found = record.calibration
    if calibrate and not (found and (not layers or (record.built.span or (found.layer,)) == layers)):
        return (yield from part(calibrated(model, concept, record, layers), 0.15, 1))
    if layers and not record.provenance.pinned:  # Calibration chose this very layer, and now the user has too.
        return store.update(record, lambda now: _pinned(now) if now and now.calibration == found else now or record)
    return record


def _pinned(record: Record) -> Record:
    return replace(record, provenance=msgspec.structs.replace(record.provenance, pinned=True))


def rebuilt(model: Model, concept: Concept, stored: Record, layers: Sequence[int] | None = None) -> Work[Record]:
    """Build and calibrate from the start. The stored direction serves until the new one is whole."""
    record = yield from part(built(model, concept, keep=False), 0, 0.15)
    return (yield from part(calibrated(model, concept, record, layers, replacing=stored), 0.15, 1))


def concept_of(record: Record) -> Concept:
    """A direction from elsewhere may have a concept that scores it. Without one it has only a name."""
    stored = record.provenance.concept | {"name": record.provenance.name}
    whole = stored.keys() & {"pairs", "prompts", "system"}
    return Concept.model_validate(stored) if whole else Concept.model_construct(name=record.provenance.name)


def calibrated(
    model: Model, concept: Concept, record: Record, layers: Sequence[int] | None = None, replacing: Record | None = None
) -> Work[Record]:
    """Calibrate and store. Each batch of replies is saved, so a restart loses one at most.

    `layers` are where the user wants it. A direction from elsewhere stays where it is. If the user imports, pins or
    tunes this direction in the meantime, that change stays, and is what this gives.
    """
    about, checkpoint = record.provenance, store.path_of(record).with_suffix(".calibrating")
    choices = (replacing or record).choices()
    if not about.origin:
        record = replace(record, built=replace(record.built, span=tuple(layers) if layers and layers[1:] else ()))
    scale = about.provisional_strength / PROVISIONAL_RANGE[1] if about.origin else 1.0
    depends_on = (BUILDER, record.built.span, scale, record.built.vectors.tobytes(), record.built.class_gap.tobytes())
    key = hashlib.sha256(msgspec.json.encode(depends_on)).hexdigest()
    notes: Notes = {}
    with suppress(OSError, msgspec.DecodeError):
        saved = msgspec.json.decode(checkpoint.read_bytes(), type=_Checkpoint)
        if saved.key == key and saved.format <= store.FORMAT:
            notes = dict(saved.notes)

    def keep() -> None:
        files.replace(checkpoint, msgspec.json.encode(_Checkpoint(store.FORMAT, key, [*notes.items()])))

    fixed = layers[len(layers) // 2] if layers else about.tuned[0] if about.tuned else None
    if about.origin:
        fixed = about.provisional_layer
    found = yield from calibrate(model, concept, record.built, fixed, notes, keep, scale)
    pinned = msgspec.structs.replace(about, pinned=bool(layers), tuned=None if record.built.span else about.tuned)
    result = Record(pinned, record.built, found)
    result = store.update(result, lambda now: now if now and now.choices() != choices else result)
    checkpoint.unlink(missing_ok=True)
    return result
