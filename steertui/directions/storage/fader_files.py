"""Rename or delete all that is stored under a fader's name: its concept, and its direction on every model."""

import json
import re
from dataclasses import replace
from pathlib import Path

from msgspec import structs

from steertui.common import files
from steertui.common.errors import UserError
from steertui.concepts import concept_files
from steertui.directions.storage import new_concept, store
from steertui.directions.storage.stored_direction import StoredDirection

_NAME_LINE = re.compile(rb"""(?im)^name[ \t]*:[ \t]*["']?\w[^\r\n]*""")


def rename(old: str, new: str) -> None:
    """Carry everything over, calibration and tuning included. A shipped concept is copied, and stays as it is.

    The new files are written before the old ones go, so an interruption loses nothing.
    """
    new_concept.unused_name(new)
    concept, shipped = concept_files.available().get(old), concept_files.is_shipped(old)
    directions = {path: _renamed(store.read(path), new) for path in _direction_files(old)}
    if not concept and not directions:
        raise UserError(f"{old} isn't built yet. Rename it when it is.")
    for renamed in directions.values():
        _store(renamed)
    if concept:
        name_line = f"name: {json.dumps(new, ensure_ascii=False)}".encode()
        concept_files.save(new, _NAME_LINE.sub(lambda match: name_line, concept.read_bytes(), count=1))
    else:
        concept_files.remember(new)
    if not shipped:
        for path in filter(None, (concept, *directions)):
            path.unlink()
        concept_files.forget(old)


def delete(name: str) -> None:
    """Move the files of one of the user's faders to `replaced/`, beside each."""
    if concept_files.is_shipped(name):
        raise UserError(f"{name} comes with steertui, so it can only be hidden.")
    for path in filter(None, (concept_files.available().get(name), *_direction_files(name))):
        files.set_aside(path)
        path.unlink()
    concept_files.forget(name)


def _direction_files(name: str) -> list[Path]:
    return [path for path in store.fader_files() if path.stem == name]


def _renamed(stored: StoredDirection, name: str) -> StoredDirection:
    provenance = structs.replace(stored.provenance, name=name, concept=stored.provenance.concept | {"name": name})
    if not provenance.origin:  # A concept's digest covers its name.
        digest = replace(stored, provenance=provenance).concept().digest()
        provenance = structs.replace(provenance, digest=digest)
    return replace(stored, provenance=provenance)


def _store(stored: StoredDirection) -> None:
    store.update(stored, lambda on_disk: stored)
