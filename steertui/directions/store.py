"""Directions on disk: one safetensors file for each concept on each model."""

import hashlib
import re
from pathlib import Path

import msgspec
import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from steertui import files, paths
from steertui.directions.record import Built, Calibration, Provenance, Record
from steertui.errors import UserError
from steertui.model.catalog import short
from steertui.model.setup import Setup

FORMAT = 2
"""It only adds fields to format 1."""

_TENSORS = ("vectors", "class_gap", "midpoint", "agreement", "d_prime")


class _Metadata(msgspec.Struct):
    provenance: Provenance
    calibration: Calibration | None
    positive: tuple[str, ...]
    negative: tuple[str, ...]
    span: tuple[int, ...] = ()


def path_for(setup: Setup, name: str) -> Path:
    key = hashlib.sha256(repr((setup.model, setup.revision, setup.dtype, setup.template)).encode()).hexdigest()
    label = re.sub(r"[^\w.-]", "_", short(setup.model))
    return paths.home() / "directions" / f"{label}-{setup.precision}-{key[:12]}" / f"{name}.safetensors"


def brought(setup: Setup) -> Path:
    """The folder of the directions that no concept can build again. They serve the model in every precision."""
    return paths.home() / "directions" / f"brought-{hashlib.sha256(setup.revision.encode()).hexdigest()[:12]}"


def path_of(record: Record) -> Path:
    about = record.provenance
    return brought(about.setup) / f"{about.name}.safetensors" if about.origin else path_for(about.setup, about.name)


def stored() -> list[Path]:
    return sorted((paths.home() / "directions").glob("*/*.safetensors"))


def write(record: Record) -> Path:
    built = record.built
    metadata = _Metadata(record.provenance, record.calibration, built.positive, built.negative, built.span)
    tensors = {name: np.ascontiguousarray(getattr(built, name), np.float32) for name in _TENSORS}
    path = path_of(record)
    files.replace(path, save(tensors, {"format": str(FORMAT), "steertui": msgspec.json.encode(metadata).decode()}))
    return path


class NewerFormatError(UserError):
    """The file is whole, so it must not be built over."""


def read(path: Path) -> Record:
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
    record = Record(
        about.provenance,
        Built(**tensors, positive=about.positive, negative=about.negative, span=about.span),
        about.calibration,
    )
    if not _sound(record):
        raise UserError(f"{path} is damaged: its numbers don't make a direction. Build it again.")
    return record


def _sound(record: Record) -> bool:
    vectors, *by_layer = (getattr(record.built, name) for name in _TENSORS)
    layer = record.calibration.layer if record.calibration else record.provenance.provisional_layer
    used = [layer, *record.built.span]
    return (
        vectors.ndim == 2
        and 0 <= min(used) <= max(used) < len(vectors)
        and all(it.shape == (len(vectors),) and np.isfinite(it).all() for it in by_layer)
        and np.allclose(np.linalg.norm(vectors, axis=1), record.built.class_gap > 0, atol=1e-3)
        and bool((record.built.class_gap[used if record.provenance.origin else slice(None)] > 0).all())
    )
