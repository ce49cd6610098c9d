"""Read what a model's folder says about it, without loading the weights."""

import hashlib
import json
import math
import re
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from fnmatch import fnmatch
from pathlib import Path
from typing import Any, TypeAlias

from safetensors import SafetensorError, safe_open

from steertui.common.errors import UserError, explain

SAFELY: dict[str, Any] = {"local_files_only": True, "trust_remote_code": False}
StoredTensors: TypeAlias = Mapping[str, "StoredTensor"]

_WEIGHTS = ("model*.safetensors", "pytorch_model*.bin")
ADAPTER_CONFIG = "adapter_config.json"
_ADAPTER_WEIGHTS = ("adapter_model.safetensors", "adapter_model.bin")


def weight_names(names: Iterable[str]) -> list[str]:
    """Pick the weight files among `names`. If any are safetensors files, only those count."""
    names = sorted(names)
    for pattern in _WEIGHTS:
        if matches := [name for name in names if fnmatch(name, pattern)]:
            return matches
    return []


def adapter_names(names: Collection[str]) -> list[str]:
    """Return the configuration and the weights of an adapter, if both are among `names`."""
    weights = [name for name in _ADAPTER_WEIGHTS if name in names]
    return [ADAPTER_CONFIG, weights[0]] if weights and ADAPTER_CONFIG in names else []


def adapter_files(folder: Path) -> list[Path]:
    return [folder / name for name in adapter_names([path.name for path in folder.iterdir()])]


def has_tokenizer(folder: Path) -> bool:
    return any((folder / name).is_file() for name in ("tokenizer.json", "tokenizer_config.json"))


def weights(folder: Path) -> list[Path]:
    """List the weight files that transformers would load: a single one, or else the shards that the index lists."""
    names = weight_names(path.name for path in folder.iterdir())
    for whole in ("model.safetensors", "pytorch_model.bin"):
        if whole in names:
            return [folder / whole]
        index = folder / f"{whole}.index.json"
        if index.is_file() and (not names or names[0].endswith(Path(whole).suffix)):
            return [folder / name for name in _listed_shards(index)]
    return [folder / name for name in names]


def stamp(files: Iterable[Path]) -> str:
    """Make a short digest that changes whenever one of these files is written."""
    states = [(str(path), (state := path.stat()).st_size, state.st_mtime_ns, state.st_ctime_ns) for path in files]
    return hashlib.sha256(ascii(states).encode()).hexdigest()[:24]


class LoadedFiles:
    """The files that a model is loaded from. Whatever reads them, then or later, checks that they are the same."""

    def __init__(self, files: Iterable[Path]) -> None:
        self._stamps = {path: stamp([path]) for path in files}

    def check(self) -> None:
        for path, earlier in self._stamps.items():
            if not path.exists() or stamp([path]) != earlier:
                raise UserError(f"{path} has changed since the model began to load. Pick it anew, or start again.")


def _listed_shards(index: Path) -> list[str]:
    try:
        return sorted({Path(name).name for name in json.loads(index.read_bytes())["weight_map"].values()})
    except (ValueError, KeyError, TypeError, AttributeError):
        raise UserError(f"{index} is damaged. Delete it and download it again.") from None


def missing(folder: Path) -> str | None:
    """Say what the folder lacks to be a whole model or adapter, or return None if it lacks nothing."""
    if (folder / ADAPTER_CONFIG).is_file() and not weights(folder):
        return None if adapter_files(folder) else "its adapter's weights (adapter_model.safetensors)"
    if not (folder / "config.json").is_file():
        return "config.json"
    if not has_tokenizer(folder):
        return "a tokenizer"
    files = weights(folder)
    if not files:
        return "weights (model.safetensors)"
    if not all(path.is_file() for path in files):
        return "some of its weight files"
    # Shards are named model-00001-of-00004.safetensors. Some are numbered from 0, up to and including that count.
    numbered = re.fullmatch(r".*-(\d+)-of-(\d+)", files[0].stem)
    if numbered and not any(folder.glob("*.index.json")):
        first, last = int(numbered[1]), int(numbered[2])
        if len(files) < (last + 1 if first == 0 else last):
            return "some of its weight files"
    return None


def model_type(folder: Path) -> str:
    try:
        return str(json.loads((folder / "config.json").read_bytes())["model_type"])
    except (ValueError, KeyError, TypeError):
        raise UserError(f"{folder / 'config.json'} is not a transformers model configuration.") from None


@contextmanager
def load_errors_explained(name: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # Every architecture and file format fails in its own way.
        if "trust_remote_code" in str(error):
            raise UserError(f"{name} needs its own code, which steertui never runs. Pick another model.") from None
        raise UserError(f"Can't load {name} as a causal language model. {explain(error)}") from None


@dataclass(frozen=True)
class StoredTensor:
    path: Path
    shape: tuple[int, ...]
    dtype: str

    @property
    def size(self) -> int:
        return math.prod(self.shape)


def tensors(folder: Path) -> StoredTensors:
    """Read each tensor's name, shape and dtype from the headers of the safetensors files."""
    stored = {}
    for path in (path for path in weights(folder) if path.suffix == ".safetensors"):
        try:
            with safe_open(path, "np") as file:
                for name in file.keys():  # noqa: SIM118
                    tensor = file.get_slice(name)
                    stored[name] = StoredTensor(path, tuple(tensor.get_shape()), tensor.get_dtype())
        except SafetensorError as error:
            raise UserError(f"{path} is damaged ({error}). Delete it and download it again.") from None
    return stored


def count_parameters(stored: StoredTensors) -> int:
    count = 0
    for name, tensor in stored.items():
        # MXFP4 packs two weights into each byte of a tensor of blocks.
        count += 2 * tensor.size if name.endswith("_blocks") and tensor.dtype == "U8" else tensor.size
    return count


def half_dtype(stored: StoredTensors) -> str | None:
    """Name the 16-bit precision that all the tensors have, if they have one and the same."""
    dtypes = {tensor.dtype for tensor in stored.values() if tensor.dtype.startswith(("F", "BF"))}
    return {"BF16": "bfloat16", "F16": "float16"}.get(dtypes.pop()) if len(dtypes) == 1 else None
