"""Read what a model's folder says about it, without loading the weights."""

import hashlib
import json
import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from fnmatch import fnmatch
from pathlib import Path
from typing import Any

from safetensors import SafetensorError, safe_open

from steertui.errors import UserError

SAFELY: dict[str, Any] = {"local_files_only": True, "trust_remote_code": False}

_WEIGHTS = ("model*.safetensors", "pytorch_model*.bin")


def weight_names(names: Iterable[str]) -> list[str]:
    """The weight files among `names`: the safetensors ones if there are any."""
    names = sorted(names)
    for pattern in _WEIGHTS:
        if found := [name for name in names if fnmatch(name, pattern)]:
            return found
    return []


def weights(folder: Path) -> list[Path]:
    return [folder / name for name in weight_names(path.name for path in folder.iterdir())]


def missing(folder: Path) -> str | None:
    """What the folder lacks to be a whole model."""
    if not (folder / "config.json").is_file():
        return "config.json"
    if not any((folder / name).is_file() for name in ("tokenizer.json", "tokenizer_config.json")):
        return "a tokenizer"
    files = weights(folder)
    if not files:
        return "weights (model.safetensors)"
    # Shards are named model-00001-of-00004.safetensors.
    _, sharded, count = files[0].stem.rpartition("-of-")
    if sharded and count.isdigit() and len(files) < int(count):
        return "some of its weight files"
    return None


def model_type(folder: Path) -> str:
    try:
        return str(json.loads((folder / "config.json").read_bytes())["model_type"])
    except (ValueError, KeyError, TypeError):
        raise UserError(f"{folder / 'config.json'} is not a transformers model configuration.") from None


@dataclass(frozen=True)
class Stored:
    path: Path
    shape: tuple[int, ...]
    dtype: str

    @property
    def size(self) -> int:
        return math.prod(self.shape)


def tensors(folder: Path) -> dict[str, Stored]:
    """What the headers of the safetensors files list."""
    found = {}
    for path in (it for it in weights(folder) if it.suffix == ".safetensors"):
        try:
            with safe_open(path, "np") as file:
                for name in file.keys():  # noqa: SIM118
                    found[name] = Stored(path, tuple((it := file.get_slice(name)).get_shape()), it.get_dtype())
        except SafetensorError as error:
            raise UserError(f"{path} is damaged ({error}). Delete it and download it again.") from None
    return found


def count_parameters(folder: Path, stored: Mapping[str, Stored]) -> int:
    """For PyTorch files it is an upper bound: no header says more."""
    return sum(it.size for it in stored.values()) or sum(path.stat().st_size // 2 for path in weights(folder))


def fingerprint(folder: Path) -> str:
    """Stands in for the revision of a local model. Large files are sampled at 4,096 even steps."""
    digest = hashlib.sha256()
    for path in [folder / "config.json", *weights(folder)]:
        length = path.stat().st_size
        with path.open("rb") as file:
            for offset in range(0, length, max(4096, length // 4096)):
                file.seek(offset)
                digest.update(file.read(4096))
    return f"local-{digest.hexdigest()[:24]}"
