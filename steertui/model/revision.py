"""Give a model in a local folder a revision, as the hub gives one to each of its models.

Directions are stored by revision. So it must change when the model does, and must not when its config.json is merely
saved again. A folder keeps the revision that it had when its model was first seen, which the data folder records.
"""

import hashlib
import json
from collections.abc import Callable, Collection
from contextlib import suppress
from pathlib import Path

from steertui.common import files, paths
from steertui.common.errors import UserError
from steertui.model import folder as folders

# These keys of config.json say how it was saved or is run, and steertui has its own settings for that.
_INCIDENTAL = ("transformers_version", "use_cache", "dtype", "torch_dtype", "attn_implementation", "pad_token_id")


def of_folder(folder: Path, in_use: Callable[[], Collection[str]] | None = None) -> str:
    """Give the revision. `in_use` lists those that directions are stored under. Without it, nothing is recorded."""
    folders.model_type(folder)  # This refuses a damaged config.json.
    as_saved = (folder / "config.json").read_bytes()
    config = json.loads(as_saved)
    essential = {key: value for key, value in config.items() if key not in _INCIDENTAL and not key.startswith("_")}
    identity, revision, as_saved_revision = _digests(folder, _tidy(essential), _tidy(config), as_saved)
    record_path = paths.home() / "models" / identity
    with suppress(OSError, UnicodeDecodeError):
        if recorded := record_path.read_text().strip():
            return recorded

    # Directions from before there was such a record are stored under the digest of the file's very bytes.
    if in_use:
        if as_saved_revision != revision and as_saved_revision in in_use():
            revision = as_saved_revision
        with suppress(UserError):  # A read-only data folder can still verify a session.
            files.replace(record_path, revision.encode())
    return revision


def _tidy(config: object) -> bytes:
    """Serialize a configuration as `save_pretrained` does."""
    return (json.dumps(config, indent=2, sort_keys=True) + "\n").encode()


def _digests(folder: Path, *configs: bytes) -> list[str]:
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
