"""Directions on disk: one safetensors file for each concept on each model.

A model's folder holds the direction of each fader as NAME.safetensors. `variants/` holds those of other concepts
that have the same name, and `replaced/` holds earlier states of both. Nothing of the user's is ever deleted.
"""

import hashlib
import re
import shlex
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from pathlib import Path

import msgspec
import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from steertui.common import files, notices, paths
from steertui.common.errors import UserError
from steertui.directions.stored_direction import Calibration, LayerVectors, Provenance, StoredDirection
from steertui.model.catalog import short_name
from steertui.model.setup import Setup

FORMAT = 2
"""It only adds fields to format 1."""

_VARIANTS = "variants"
_TENSORS = ("vectors", "class_gap", "midpoint", "agreement", "d_prime")


class _Metadata(msgspec.Struct):
    provenance: Provenance
    calibration: Calibration | None
    positive: tuple[str, ...]
    negative: tuple[str, ...]
    span: tuple[int, ...] = ()


def folder_for(setup: Setup) -> Path:
    """A local model that has been moved or renamed keeps the folder that it had."""
    key = hashlib.sha256(repr((setup.model, setup.revision, setup.dtype, setup.template)).encode()).hexdigest()
    label = re.sub(r"[^\w.-]", "_", short_name(setup.model))
    folder = _root() / f"{label}-{setup.precision}-{key[:12]}"
    if setup.revision.startswith("local-") and not folder.exists():
        for other in sorted(_root().glob(f"*-{setup.precision}-*")):
            record = next(_readable(other.rglob("*.safetensors")), None)
            if record and _same_model(record.provenance.setup, setup):
                return other
    return folder


def path_for(setup: Setup, name: str) -> Path:
    return folder_for(setup) / f"{name}.safetensors"


def imports_folder(setup: Setup) -> Path:
    """The folder of the directions that no concept can build again. They serve the model in every precision."""
    return _root() / f"brought-{hashlib.sha256(setup.revision.encode()).hexdigest()[:12]}"


def imported_names() -> set[str]:
    """The names of the imports, features and probes of every model."""
    return {path.stem for path in _root().glob("brought-*/*.safetensors")}


def path_of(record: StoredDirection) -> Path:
    about = record.provenance
    if about.origin:
        return imports_folder(about.setup) / f"{about.name}.safetensors"
    path = path_for(about.setup, about.name)
    variant, occupant = _variant(path, about.digest), _read_if_whole(path)
    if occupant:
        return path if occupant.provenance.digest == about.digest else variant
    return variant if variant.exists() else path


def find(setup: Setup, name: str, digest: str) -> StoredDirection | None:
    """The direction of the concept with this name and digest, whether or not it is on its fader."""
    path = path_for(setup, name)
    for candidate in (path, _variant(path, digest)):
        if (record := _read_if_whole(candidate)) and record.provenance.digest == digest:
            return record
    return None


def stored() -> list[Path]:
    return sorted(_root().glob("*/*.safetensors"))


def put_aside() -> list[Path]:
    """The variants and the replaced directions."""
    return sorted(_root().glob("*/*/*.safetensors"))


def revisions() -> set[str]:
    return {record.provenance.setup.revision for record in _readable(stored())}


def update(
    record: StoredDirection, change: Callable[[StoredDirection | None], StoredDirection], as_variant: bool = False
) -> StoredDirection:
    """Store what `change` makes of the stored state of a direction, and give that.

    No other process writes in between. What the change would lose for good is first copied to `replaced/`.
    """
    about = record.provenance
    with files.locked(_root()):
        path = _variant(path_for(about.setup, about.name), about.digest) if as_variant else path_of(record)
        before = _read_if_whole(path)
        after = change(before)
        if after is before:
            return after
        if path.exists() and (not before or _loses_something(before, after)):
            copy = files.set_aside(path, path.parent.parent if path.parent.name == _VARIANTS else None)
            if before and before.chosen:
                _tell_kept(about.name, copy)
        files.replace(path, _encoded(after))
    return after


def put_on_fader(record: StoredDirection) -> None:
    """Make a variant the direction of its fader. The one that was there becomes a variant."""
    about = record.provenance
    with files.locked(_root()):
        path = path_for(about.setup, about.name)
        if (variant := path_of(record)) == path or not variant.exists():
            return
        if occupant := _read_if_whole(path):
            files.replace(kept := _variant(path, occupant.provenance.digest), path.read_bytes())
            _tell_kept(about.name, kept, " Building its concept again puts it back on the fader.")
        elif path.exists():
            files.set_aside(path)
        variant.replace(path)


def report_unused(setup: Setup) -> None:
    """Name what the user imported, pinned or tuned under this model's name, and can't have on a fader as it is now."""
    here = (folder_for(setup), imports_folder(setup))
    chosen = [(path, record) for path in stored() for record in _readable([path]) if record.chosen]
    in_use = {path.stem for path, _ in chosen if path.parent in here}
    unused = {path.stem for path, record in chosen if record.provenance.setup.model == setup.model} - in_use
    if unused:
        notices.show(
            f"You imported, pinned or tuned {', '.join(sorted(unused))} when {short_name(setup.model)} had other "
            "weights, settings or precision, so it is not in use. `steertui directions list` shows where it is kept."
        )


def _root() -> Path:
    return paths.home() / "directions"


def _variant(path: Path, digest: str) -> Path:
    return path.parent / _VARIANTS / f"{path.stem}-{digest}.safetensors"


def _same_model(one: Setup, other: Setup) -> bool:
    return (one.revision, one.precision, one.template) == (other.revision, other.precision, other.template)


def _loses_something(before: StoredDirection, after: StoredDirection) -> bool:
    rebuilt = before.provenance.built != after.provenance.built
    return rebuilt or (before.chosen and before.choices() != after.choices())


def _tell_kept(name: str, path: Path, more: str = "") -> None:
    notices.show(
        f"The earlier {name} is kept.{more} To use it for one run: --direction {name}={shlex.quote(str(path))}"
    )


def _read_if_whole(path: Path) -> StoredDirection | None:
    try:
        return read(path)
    except NewerFormatError:
        raise
    except UserError:
        return None


def _readable(candidates: Iterable[Path]) -> Iterator[StoredDirection]:
    for path in candidates:
        with suppress(UserError):
            yield read(path)


def _encoded(record: StoredDirection) -> bytes:
    built = record.by_layer
    metadata = _Metadata(record.provenance, record.calibration, built.positive, built.negative, built.span)
    tensors = {name: np.ascontiguousarray(getattr(built, name), np.float32) for name in _TENSORS}
    return save(tensors, {"format": str(FORMAT), "steertui": msgspec.json.encode(metadata).decode()})


class NewerFormatError(UserError):
    """The file is whole, so it must not be built over."""


def read(path: Path) -> StoredDirection:
    try:
        with safe_open(path, "np") as file:
            header = file.metadata() or {}
            if "steertui" not in header:
                raise UserError(
                    f"{path} is not a steertui direction. `steertui directions import` takes other vectors."
                )
            if header.get("format") not in ("1", str(FORMAT)):
                raise NewerFormatError(
                    f"{path} has direction format {header.get('format')}, and this steertui reads up to "
                    f"{FORMAT}. Upgrade steertui."
                )
            about = msgspec.json.decode(header["steertui"], type=_Metadata)
            tensors = {name: file.get_tensor(name) for name in _TENSORS}
    except FileNotFoundError:
        raise UserError(f"Can't read {path}: no such file.") from None
    except (OSError, SafetensorError, msgspec.DecodeError, TypeError) as error:
        raise UserError(f"{path} is not a whole direction file ({error}). Build it again.") from None
    record = StoredDirection(
        about.provenance,
        LayerVectors(**tensors, positive=about.positive, negative=about.negative, span=about.span),
        about.calibration,
    )
    if not _sound(record):
        raise UserError(f"{path} is damaged: its numbers don't make a direction. Build it again.")
    return record


def _sound(record: StoredDirection) -> bool:
    vectors, *by_layer = (getattr(record.by_layer, name) for name in _TENSORS)
    layer = record.calibration.layer if record.calibration else record.provenance.provisional_layer
    used = [layer, *record.by_layer.span]
    return (
        vectors.ndim == 2
        and 0 <= min(used) <= max(used) < len(vectors)
        and all(it.shape == (len(vectors),) and np.isfinite(it).all() for it in by_layer)
        and np.allclose(np.linalg.norm(vectors, axis=1), record.by_layer.class_gap > 0, atol=1e-3)
        and bool((record.by_layer.class_gap[used if record.provenance.origin else slice(None)] > 0).all())
    )
