"""Derive a revision for a model in a local folder, like the one that each model on the hub has.

Directions are stored by revision. So it must change when any weight does, and must not when config.json is merely saved
again. The data folder has a record for each set of weights, which lists the revision of each configuration of them.
"""

import hashlib
import json
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, Literal, TypeAlias

import msgspec

from steertui.common import files, paths
from steertui.common.errors import UserError
from steertui.model.sources import folder as folders

InUse: TypeAlias = Callable[[], Collection[str]] | None
"""A function that lists the revisions that directions are stored under. Without one, no revision is recorded."""

# These keys of config.json say how it was saved or is run, and steertui has its own settings for that.
_INCIDENTAL = ("transformers_version", "use_cache", "dtype", "torch_dtype", "attn_implementation", "pad_token_id")


class _Record(msgspec.Struct):
    version: Literal[1]
    configs: dict[str, dict[str, Any]]
    """The content of config.json, by the revision that it got."""


def of_folder(folder: Path, in_use: InUse = None) -> str:
    folders.model_type(folder)  # This refuses a damaged config.json.
    as_saved = (folder / "config.json").read_bytes()
    config, weights = json.loads(as_saved), _digest_of_weights(folders.weights(folder))
    records = dict(_records())
    known = records[weights].configs if weights in records else {}
    for comparable in (_essential, _with_defaults):
        for revision, earlier in known.items():
            if comparable(earlier) == comparable(config):
                return revision

    # Directions from before there were records are stored under a sampled digest, with the file's very bytes.
    usual, *untidy = _sampled(folder, _tidy(config), as_saved, as_saved.rstrip(), as_saved.rstrip() + b"\n")
    stored = in_use() if in_use else ()
    revision = next((revision for revision in untidy if revision in stored), usual)
    if any(revision in record.configs for record in records.values()):  # Other weights have the same samples.
        revision = f"local-{hashlib.sha256(weights.encode() + _tidy(config)).hexdigest()[:24]}"
    if in_use:
        with suppress(UserError):  # A read-only data folder can still verify a session.
            record = _Record(1, known | {revision: config})
            files.replace(paths.home() / "models" / f"{weights}.json", msgspec.json.encode(record))
    return revision


def of_gguf(parts: Sequence[Path]) -> str:
    """Digest a GGUF model. The revision is the same wherever the file lies, and whatever it is called."""
    return f"local-{_digest_of_weights(parts)[:24]}"


def with_adapter(base: str, config: dict[str, Any], weights: Path) -> str:
    """Return the revision of a base revision under an adapter. The name by which that finds its base doesn't count."""
    settings = _tidy(config | {"base_model_name_or_path": None})
    return f"local-{hashlib.sha256(f'{base}{_digest_of_weights([weights])}'.encode() + settings).hexdigest()[:24]}"


def _records() -> Iterator[tuple[str, _Record]]:
    for path in (paths.home() / "models").glob("*.json"):
        with suppress(OSError, msgspec.DecodeError):
            yield path.stem, msgspec.json.decode(path.read_bytes(), type=_Record)


def _essential(config: dict[str, Any]) -> dict[str, Any]:
    kept = {key: value for key, value in config.items() if key not in _INCIDENTAL and not str(key).startswith("_")}
    return {key: _essential(value) if isinstance(value, dict) else value for key, value in kept.items()}


def _with_defaults(config: dict[str, Any]) -> dict[str, Any]:
    """Write a configuration as this transformers would save it, with its defaults and its own spelling of the keys."""
    import transformers

    try:
        return _essential(transformers.AutoConfig.for_model(**json.loads(json.dumps(config))).to_dict())
    except Exception:  # Loading the model will say what is wrong with it.
        return config


def _tidy(config: object) -> bytes:
    """Serialize a configuration as `save_pretrained` does."""
    return (json.dumps(config, indent=2, sort_keys=True) + "\n").encode()


def _digest_of_weights(weights: Sequence[Path]) -> str:
    """Digest every byte of the weights. That takes about a second for each gigabyte, so the result is cached."""
    cached = paths.cache() / "digests" / folders.stamp(weights)
    with suppress(OSError, UnicodeDecodeError):
        if digest := cached.read_text():
            return digest
    whole = hashlib.sha256()
    for path in weights:
        with path.open("rb") as file:
            while block := file.read(2**22):
                whole.update(block)
    with suppress(UserError):
        files.replace(cached, whole.hexdigest().encode())
    return whole.hexdigest()


def _sampled(folder: Path, *configs: bytes) -> list[str]:
    """Digest the weights after each of these configurations. Large files are sampled at 4,096 even steps."""
    digests = [hashlib.sha256(config) for config in configs]
    for path in folders.weights(folder):
        length = path.stat().st_size
        with path.open("rb") as file:
            for offset in range(0, length, max(4096, length // 4096)):
                file.seek(offset)
                sample = file.read(4096)
                for digest in digests:
                    digest.update(sample)
    return [f"local-{digest.hexdigest()[:24]}" for digest in digests]
