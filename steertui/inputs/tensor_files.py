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
    """The arrays by name, and the file's notes. A file that is one array calls it ""."""
    suffix = path.suffix.lower()
    if suffix not in SUFFIXES:
        raise UserError(f"Can't tell the format from {path.name!r}. It must end in one of {', '.join(SUFFIXES)}.")
    if not path.is_file():
        raise UserError(f"Can't read {path}: no such file.")
    if path.stat().st_size > limit:
        raise UserError(f"{path} is larger than the limit of {limit:,} bytes.")
    try:
        found, notes = {".gguf": _gguf, ".safetensors": _safetensors, ".npy": _npy}.get(suffix, _torch)(path)
        arrays = {str(name): _floats(path, it, limit) for name, it in found.items()}
    except UserError:
        raise
    except Exception as error:  # Each library fails in its own ways.
        if isinstance(error, pickle.UnpicklingError) and "GLOBAL" in str(error):
            raise _pickled(path) from None
        raise UserError(f"{path} is cut short or damaged, or is no {suffix} file. {explain(error)}") from None
    if broken := [name for name, it in arrays.items() if not np.isfinite(it).all()]:
        raise UserError(f"{path} holds NaN or infinity{f' in {broken[0]}' * bool(broken[0])}.")
    return arrays, notes


def _pickled(path: Path) -> UserError:
    return UserError(f"{path} is a pickle with more than tensors in it, which could run code. Save plain tensors.")


def _floats(path: Path, array: Any, limit: int) -> NDArray[np.float32]:
    # A small file can hold a view that repeats one number any number of times.
    if not hasattr(array, "shape") or np.prod(array.shape, dtype=float) > limit:
        raise UserError(f"{path} holds a {type(array).__name__} where a tensor of a usual size should be.")
    if "float" not in str(array.dtype):
        raise UserError(f"{path} holds {array.dtype} numbers, not floats.")
    with np.errstate(over="ignore"):
        return np.array(array, np.float32) if isinstance(array, np.ndarray) else array.detach().float().numpy()


def _gguf(path: Path) -> tuple[Mapping[Any, Any], dict[str, str]]:
    from gguf import GGUFReader

    reader = GGUFReader(path)
    notes = {name: str(it.contents()) for name, it in reader.fields.items()}
    return {it.name: it.data for it in reader.tensors}, notes


def _safetensors(path: Path) -> tuple[Mapping[Any, Any], dict[str, str]]:
    from safetensors import safe_open

    with safe_open(path, "pt") as file:
        return {name: file.get_tensor(name) for name in file.keys()}, file.metadata() or {}  # noqa: SIM118


def _npy(path: Path) -> tuple[Mapping[Any, Any], dict[str, str]]:
    try:
        return {"": np.lib.format.open_memmap(path, "r")}, {}
    except ValueError as error:
        raise _pickled(path) if "Python objects" in str(error) else error from None


def _torch(path: Path) -> tuple[Mapping[Any, Any], dict[str, str]]:
    import torch

    with warnings.catch_warnings(action="ignore"):
        found = torch.load(path, "cpu", weights_only=True)
    return found if isinstance(found, Mapping) else {"": found}, {}
