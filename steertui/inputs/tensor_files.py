"""Read the arrays in another tool's file. Nothing in a file is ever run."""

import json
import pickle
import warnings
from collections.abc import Iterator, Mapping
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from steertui.common.errors import UserError, explain

SUFFIXES = (".gguf", ".safetensors", ".npy", ".pt", ".pth")
_ONLY_READ = (".npz", ".json", ".svec")
_DEEPEST = 4


def read(path: Path, limit: int) -> tuple[dict[str, NDArray[np.float32]], dict[str, str]]:
    """Read the arrays by name, and the file's metadata. Nested names are joined by `/`. In a file that is one
    array, the name is empty."""
    suffix = path.suffix.lower()
    if suffix not in (known := (*SUFFIXES, *_ONLY_READ)):
        raise UserError(f"Can't tell the format from {path.name!r}. It must end in one of {', '.join(known)}.")
    if not path.is_file():
        raise UserError(f"Can't read {path}: no such file.")
    if path.stat().st_size > limit:
        raise UserError(f"{path} is larger than the limit of {limit:,} bytes.")
    readers = {".gguf": _read_gguf, ".safetensors": _read_safetensors, ".npy": _read_npy}
    readers |= {".npz": partial(_read_npz, limit=limit), ".json": _read_json, ".svec": _read_json}
    try:
        tree, metadata = readers.get(suffix, _read_torch)(path)
        arrays = {}
        for name, leaf in _leaves(tree):
            if hasattr(leaf, "shape"):
                arrays[name] = _floats(path, leaf, limit)
            else:
                metadata[name] = str(leaf)
    except UserError:
        raise
    except Exception as error:  # Each library fails in its own ways.
        if isinstance(error, pickle.UnpicklingError) and "GLOBAL" in str(error):
            raise _pickle_error(path) from None
        raise UserError(f"{path} is cut short or damaged, or is no {suffix} file. {explain(error)}") from None
    for name, array in arrays.items():
        if not np.isfinite(array).all():
            raise UserError(f"{path} holds NaN or infinity{f' in {name}' if name else ''}.")
    return arrays, metadata


def _leaves(tree: object, path: tuple[str, ...] = ()) -> Iterator[tuple[str, object]]:
    """Walk nested dictionaries. A list of tensors counts as a dictionary by their numbers."""
    if isinstance(tree, list | tuple) and tree and all(hasattr(item, "shape") for item in tree):
        tree = dict(enumerate(tree))
    if not isinstance(tree, Mapping):
        yield "/".join(path), tree if hasattr(tree, "shape") or not isinstance(tree, list | tuple) else ""
    elif len(path) < _DEEPEST:
        for key, branch in tree.items():
            yield from _leaves(branch, (*path, str(key)))


class _SteeringVector:
    """This takes the fields of a saved `steering_vectors.SteeringVector`, so that none of its own code is run."""


def _pickle_error(path: Path) -> UserError:
    return UserError(f"{path} is a pickle with more than tensors in it, which could run code. Save plain tensors.")


def _floats(path: Path, array: Any, limit: int) -> NDArray[np.float32]:
    # A small file can hold a view that repeats one number any number of times.
    if np.prod(array.shape, dtype=float) > limit:
        raise UserError(f"{path} holds a tensor that is far larger than the file.")
    if "float" not in str(array.dtype):
        raise UserError(f"{path} holds {array.dtype} numbers, not floats.")
    with np.errstate(over="ignore"):
        return np.array(array, np.float32) if isinstance(array, np.ndarray) else array.detach().float().numpy()


def _read_gguf(path: Path) -> tuple[Mapping[Any, Any], dict[str, str]]:
    from gguf import GGUFReader

    reader = GGUFReader(path)
    metadata = {name: str(field.contents()) for name, field in reader.fields.items()}
    return {tensor.name: tensor.data for tensor in reader.tensors}, metadata


def _read_safetensors(path: Path) -> tuple[Mapping[Any, Any], dict[str, str]]:
    from safetensors import safe_open

    with safe_open(path, "pt") as file:
        return {name: file.get_tensor(name) for name in file.keys()}, file.metadata() or {}  # noqa: SIM118


def _read_npy(path: Path) -> tuple[Mapping[Any, Any], dict[str, str]]:
    try:
        return {"": np.lib.format.open_memmap(path, "r")}, {}
    except ValueError as error:
        raise _pickle_error(path) if "Python objects" in str(error) else error from None


def _read_npz(path: Path, limit: int) -> tuple[Mapping[Any, Any], dict[str, str]]:
    with np.load(path, allow_pickle=False) as archive:
        if sum(member.file_size for member in archive.zip.infolist()) > limit:
            raise UserError(f"{path} unpacks to more than the limit of {limit:,} bytes.")
        try:
            return {name: array if array.ndim else array.item() for name, array in archive.items()}, {}
        except ValueError as error:
            raise _pickle_error(path) if "allow_pickle" in str(error) else error from None


def _read_json(path: Path) -> tuple[Mapping[Any, Any], dict[str, str]]:
    def with_arrays(value: Any) -> Any:
        if isinstance(value, dict):
            return {key: with_arrays(branch) for key, branch in value.items()}
        first = value
        while isinstance(first, list) and first:
            first = first[0]
        return np.array(value, float) if isinstance(value, list) and type(first) in (int, float) else value

    tree = with_arrays(json.loads(path.read_bytes()))
    return tree if isinstance(tree, dict) else {"": tree}, {}


def _read_torch(path: Path) -> tuple[Mapping[Any, Any], dict[str, str]]:
    import torch

    stand_in = (_SteeringVector, "steering_vectors.steering_vector.SteeringVector")
    with warnings.catch_warnings(action="ignore"), torch.serialization.safe_globals([stand_in]):
        loaded = torch.load(path, "cpu", weights_only=True)
    loaded = vars(loaded) if isinstance(loaded, _SteeringVector) else loaded
    return loaded if isinstance(loaded, Mapping) else {"": loaded}, {}
