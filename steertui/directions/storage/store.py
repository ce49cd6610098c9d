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
from steertui.directions.storage.stored_direction import Calibration, LayerVectors, Provenance, StoredDirection
from steertui.model.setup import Setup
from steertui.model.sources.catalog import short_name
from steertui.steering.direction import Part

FORMAT = 4
"""Each format so far only adds fields."""

_VARIANTS = "variants"
_TENSORS = ("vectors", "class_gap", "midpoint", "agreement", "d_prime")


class _Metadata(msgspec.Struct):
    provenance: Provenance
    calibration: Calibration | None
    positive: tuple[str, ...]
    negative: tuple[str, ...]
    span: tuple[int, ...] = ()
    trained: tuple[Part, ...] = ()


def folder_for(setup: Setup) -> Path:
    """Return the folder of a model's directions. A local model that was moved or renamed keeps the one that it had."""
    key = hashlib.sha256(repr((setup.model, setup.revision, setup.dtype, setup.template)).encode()).hexdigest()
    label = re.sub(r"[^\w.-]", "_", short_name(setup.model))
    folder = _root() / f"{label}-{setup.precision}-{key[:12]}"
    if setup.revision.startswith("local-") and not folder.exists():
        for other in sorted(_root().glob(f"*-{setup.precision}-*")):
            stored = next(_readable(other.rglob("*.safetensors")), None)
            if stored and _same_model(stored.provenance.setup, setup):
                return other
    return folder


def path_for(setup: Setup, name: str) -> Path:
    return folder_for(setup) / f"{name}.safetensors"


def imports_folder(setup: Setup) -> Path:
    """Return the folder of the directions that no concept can build again. They serve the model in every precision."""
    return _root() / f"brought-{hashlib.sha256(setup.revision.encode()).hexdigest()[:12]}"


def imported_names() -> set[str]:
    """List the names of the imported vectors, features and probes of every model."""
    return {path.stem for path in _root().glob("brought-*/*.safetensors")}


def path_of(stored: StoredDirection) -> Path:
    provenance = stored.provenance
    if provenance.origin:
        return imports_folder(provenance.setup) / f"{provenance.name}.safetensors"
    path = path_for(provenance.setup, provenance.name)
    variant, occupant = _variant_path(path, provenance.digest), _read_if_whole(path)
    if occupant:
        return path if occupant.provenance.digest == provenance.digest else variant
    return variant if variant.exists() else path


def find(setup: Setup, name: str, digest: str) -> StoredDirection | None:
    """Find the direction of the concept with this name and digest, whether or not it is on its fader."""
    path = path_for(setup, name)
    for candidate in (path, _variant_path(path, digest)):
        if (stored := _read_if_whole(candidate)) and stored.provenance.digest == digest:
            return stored
    return None


def fader_files() -> list[Path]:
    return sorted(_root().glob("*/*.safetensors"))


def set_aside_files() -> list[Path]:
    """List the files of the variants and of the replaced directions."""
    return sorted(_root().glob("*/*/*.safetensors"))


def revisions() -> set[str]:
    return {direction.provenance.setup.revision for direction in _readable(fader_files())}


def update(
    stored: StoredDirection, change: Callable[[StoredDirection | None], StoredDirection], as_variant: bool = False
) -> StoredDirection:
    """Apply `change` to the state that a direction has on disk, then store the result and give it.

    No other process writes in between. What the change would lose for good is first copied to `replaced/`.
    """
    provenance = stored.provenance
    with files.locked(_root()):
        path = (
            _variant_path(path_for(provenance.setup, provenance.name), provenance.digest)
            if as_variant
            else path_of(stored)
        )
        before = _read_if_whole(path)
        after = change(before)
        if after is before:
            return after
        if path.exists() and (not before or _loses_something(before, after)):
            copy = files.set_aside(path, path.parent.parent if path.parent.name == _VARIANTS else None)
            if before and before.by_layer.trained and not after.by_layer.trained:
                _notify_kept(provenance.name, copy, " Only that one has the trained pushes.")
            elif before and (before.has_user_choices or after.has_user_choices):
                _notify_kept(provenance.name, copy)
        files.replace(path, _encode(after))
    return after


def put_on_fader(stored: StoredDirection) -> None:
    """Make a variant the direction of its fader. The one that was there becomes a variant."""
    provenance = stored.provenance
    with files.locked(_root()):
        path = path_for(provenance.setup, provenance.name)
        if (variant := path_of(stored)) == path or not variant.exists():
            return
        if occupant := _read_if_whole(path):
            kept = _variant_path(path, occupant.provenance.digest)
            files.replace(kept, path.read_bytes())
            _notify_kept(provenance.name, kept, " Building its concept again puts it back on the fader.")
        elif path.exists():
            files.set_aside(path)
        variant.replace(path)


def report_unused(setup: Setup, fingerprint: tuple[float, ...]) -> None:
    """Notify the user of what they imported, pinned or tuned for this model in another state or format."""
    own_folders = (folder_for(setup), imports_folder(setup))
    chosen = {
        path: direction for path in fader_files() for direction in _readable([path]) if direction.has_user_choices
    }
    in_use = {path.stem for path in chosen if path.parent in own_folders}
    unused = {path.stem for path in chosen if chosen[path].provenance.setup.model == setup.model} - in_use
    if unused:
        notices.show(
            f"You imported, pinned or tuned {', '.join(sorted(unused))} when {short_name(setup.model)} had other "
            "weights, settings or precision, so it is not in use. `steertui directions list` shows where it is kept."
        )
    convertible = {
        path.stem: path
        for path, direction in chosen.items()
        if path.stem not in in_use | unused and direction.provenance.is_convertible_to(setup, fingerprint)
    }
    if convertible:
        name, path = min(convertible.items())
        notices.show(
            f"You imported, pinned or tuned {', '.join(sorted(convertible))} on this model in another format. To bring "
            f"one here: --direction {name}={shlex.quote(str(path))}"
        )


def _root() -> Path:
    return paths.home() / "directions"


def _variant_path(path: Path, digest: str) -> Path:
    return path.parent / _VARIANTS / f"{path.stem}-{digest}.safetensors"


def _same_model(first: Setup, other: Setup) -> bool:
    return (first.revision, first.precision, first.template) == (other.revision, other.precision, other.template)


def _loses_something(before: StoredDirection, after: StoredDirection) -> bool:
    """Only adding to a direction loses nothing: a first training, calibration or choice of the user's."""
    return (
        before.provenance.built != after.provenance.built
        or before.by_layer.trained not in ((), after.by_layer.trained)
        or before.calibration not in (None, after.calibration)
        or (before.has_user_choices and before.choices() != after.choices())
    )


def _notify_kept(name: str, path: Path, advice: str = "") -> None:
    flag = f"--direction {name}={shlex.quote(str(path))}"
    notices.show(f"The earlier {name} is kept.{advice} To use it for one run: {flag}")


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


def _encode(stored: StoredDirection) -> bytes:
    by_layer = stored.by_layer
    metadata = _Metadata(
        stored.provenance, stored.calibration, by_layer.positive, by_layer.negative, by_layer.span, by_layer.trained
    )
    tensors = {name: np.ascontiguousarray(getattr(by_layer, name), np.float32) for name in _TENSORS}
    return save(tensors, {"format": str(FORMAT), "steertui": msgspec.json.encode(metadata).decode()})


class NewerFormatError(UserError):
    """The file is in a newer format. It is not damaged, so it must not be built over."""


def read(path: Path) -> StoredDirection:
    try:
        with safe_open(path, "np") as file:
            header = file.metadata() or {}
            if "steertui" not in header:
                raise UserError(
                    f"{path} is not a steertui direction. `steertui directions import` takes other vectors."
                )
            if header.get("format") not in [str(known) for known in range(1, FORMAT + 1)]:
                raise NewerFormatError(
                    f"{path} has direction format {header.get('format')}, and this steertui reads up to "
                    f"{FORMAT}. Upgrade steertui."
                )
            metadata = msgspec.json.decode(header["steertui"], type=_Metadata)
            tensors = {name: file.get_tensor(name) for name in _TENSORS}
    except FileNotFoundError:
        raise UserError(f"Can't read {path}: no such file.") from None
    except (OSError, SafetensorError, msgspec.DecodeError, TypeError) as error:
        raise UserError(f"{path} is not a whole direction file ({error}). Build it again.") from None
    by_layer = LayerVectors(
        **tensors, positive=metadata.positive, negative=metadata.negative, span=metadata.span, trained=metadata.trained
    )
    stored = StoredDirection(metadata.provenance, by_layer, metadata.calibration)
    if not _is_sound(stored):
        raise UserError(f"{path} is damaged: its numbers don't make a direction. Build it again.")
    return stored


def _is_sound(stored: StoredDirection) -> bool:
    vectors, *statistics = (getattr(stored.by_layer, name) for name in _TENSORS)
    layer = stored.calibration.layer if stored.calibration else stored.provenance.provisional_layer
    used = [layer, *stored.by_layer.span]
    return (
        vectors.ndim == 2
        and 0 <= min(used) <= max(used) < len(vectors)
        and all(part.layer < len(vectors) and len(part.vector) == vectors[0].nbytes for part in stored.by_layer.trained)
        and all(values.shape == (len(vectors),) and np.isfinite(values).all() for values in statistics)
        and np.allclose(np.linalg.norm(vectors, axis=1), stored.by_layer.class_gap > 0, atol=1e-3)
        and bool((stored.by_layer.class_gap[used if stored.provenance.origin else slice(None)] > 0).all())
    )
