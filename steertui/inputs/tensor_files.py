"""Read the arrays in another tool's file. Nothing in a file is ever run."""

import pickle
import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from steertui.common.errors import UserError, explain

SUFFIXES = (".gguf", ".safetensors", ".npy", ".pt", ".pth")


def read(path: Path, limit: int) -> tuple[dict[str, NDArray[np.float32]], dict[str, str]]:
    """Give the arrays by name, and the file's metadata. In a file that is one array, the name is empty."""
    suffix = path.suffix.lower()
    if suffix not in SUFFIXES:
        raise UserError(f"Can't tell the format from {path.name!r}. It must end in one of {', '.join(SUFFIXES)}.")
    if not path.is_file():
        raise UserError(f"Can't read {path}: no such file.")
    if path.stat().st_size > limit:
        raise UserError(f"{path} is larger than the limit of {limit:,} bytes.")
    reader = {".gguf": _read_gguf, ".safetensors": _read_safetensors, ".npy": _read_npy}.get(suffix, _read_torch)
    try:
        tensors, metadata = reader(path)
        arrays = {str(name): _floats(path, tensor, limit) for name, tensor in tensors.items()}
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


def _pickle_error(path: Path) -> UserError:
    return UserError(f"{path} is a pickle with more than tensors in it, which could run code. Save plain tensors.")


def _floats(path: Path, array: Any, limit: int) -> NDArray[np.float32]:
    # A small file can hold a view that repeats one number any number of times.
    if not hasattr(array, "shape") or np.prod(array.shape, dtype=float) > limit:
        raise UserError(f"{path} holds a {type(array).__name__} where a tensor of a usual size should be.")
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


def _read_torch(path: Path) -> tuple[Mapping[Any, Any], dict[str, str]]:
    import torch

    with warnings.catch_warnings(action="ignore"):
        loaded = torch.load(path, "cpu", weights_only=True)
    return loaded if isinstance(loaded, Mapping) else {"": loaded}, {}
