"""Take a concept to a stored, calibrated direction, reusing whatever an earlier start has done."""

import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path

import msgspec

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

_PATIENCE = 13.0
"""Seconds of building after which the pairs read so far make a first direction."""


class _Checkpoint(msgspec.Struct):
    format: int
    built: datetime
    notes: list[tuple[Case, Written]]
    span: tuple[int, ...] = ()


def cached(model: Model, concept: Concept) -> Record | None:
    try:
        record = store.read(store.path_for(model.setup, concept.name))
    except store.NewerFormatError:
        raise
    except UserError:
        return None
    known = record.provenance
    return record if (known.digest, known.builder) == (concept.digest(), BUILDER) else None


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
    taken = store.path_for(model.setup, concept.name).exists()
    record = cached(model, concept) or (yield from built(model, concept, keep=not taken))
    if record.built.span:  # A goal searches single layers.
        return Record(record.provenance, replace(record.built, span=()))
    return record


def save_tuned(record: Record, layer: int, strength: float) -> None:
    """At a new layer the fluent range is unknown again, until the next calibration."""
    about = msgspec.structs.replace(record.provenance, provisional_layer=layer, tuned=(layer, strength))
    found = record.calibration
    store.write(Record(about, record.built, found if found and found.layer == layer else None))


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
            if keep:
                store.write(whole)
            return whole
        spent += time.monotonic() - began
        yield share


def whole(model: Model, concept: Concept, text: bytes, typed: str | None, calibrate: bool = True) -> Work[Record]:
    """Build and calibrate, as far as that isn't done, and add the concept's `text` to the user's. `typed` names
    the layers that the user wants."""
    layers = None if typed is None else parse_layers(typed, len(model.layers))
    record = cached(model, concept) or (yield from part(built(model, concept), 0, 0.15))
    concepts.keep(concept.name, text)
    found = record.calibration
    placed = found and (record.built.span or (found.layer,)) == layers if layers else not record.provenance.pinned
    if calibrate and not (found and placed):
        return (yield from part(calibrated(model, concept, record, layers), 0.15, 1))
    return record


def concept_of(record: Record) -> Concept:
    """A direction from elsewhere may have a concept that scores it. Without one it has only a name."""
    stored = record.provenance.concept | {"name": record.provenance.name}
    whole = stored.keys() & {"pairs", "prompts", "system"}
    return Concept.model_validate(stored) if whole else Concept.model_construct(name=record.provenance.name)


def calibrated(model: Model, concept: Concept, record: Record, layers: Sequence[int] | None = None) -> Work[Record]:
    """Calibrate and store. Each batch of replies is saved, so a restart loses one at most.

    `layers` are where the user wants it. A direction from elsewhere stays where it is.
    """
    about, checkpoint = record.provenance, store.path_of(record).with_suffix(".calibrating")
    if not about.origin:
        record = replace(record, built=replace(record.built, span=tuple(layers) if layers and layers[1:] else ()))
    notes: Notes = {}
    with suppress(OSError, msgspec.DecodeError):
        saved = msgspec.json.decode(checkpoint.read_bytes(), type=_Checkpoint)
        if (saved.built, saved.span) == (about.built, record.built.span) and saved.format <= store.FORMAT:
            notes = dict(saved.notes)

    def keep() -> None:
        files.replace(
            checkpoint,
            msgspec.json.encode(_Checkpoint(store.FORMAT, about.built, [*notes.items()], record.built.span)),
        )

    fixed, scale = layers[len(layers) // 2] if layers else about.tuned[0] if about.tuned else None, 1.0
    if about.origin:
        fixed, scale = about.provisional_layer, about.provisional_strength / PROVISIONAL_RANGE[1]
    found = yield from calibrate(model, concept, record.built, fixed, notes, keep, scale)
    pinned = msgspec.structs.replace(about, pinned=bool(layers), tuned=None if record.built.span else about.tuned)
    result = Record(pinned, record.built, found)
    # From another terminal, a tuning may have been saved in the meantime, or another vector under this name.
    with suppress(UserError):
        now = store.read(store.path_of(record))
        other = now.provenance
        if (
            other.built != about.built
            if about.origin
            else (other.digest == about.digest and other.tuned != about.tuned)
        ):
            result = now
    store.write(result)
    checkpoint.unlink(missing_ok=True)
    return result
