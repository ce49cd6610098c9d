"""Find the GGUF models that Ollama and LM Studio have stored. Their folders are only ever read."""

import os
from contextlib import suppress
from pathlib import Path

import msgspec

from steertui.common.errors import UserError, unknown

OLLAMA = "ollama:"
"""This comes before a name that Ollama has for a model."""
_OLLAMA_LIBRARY = ("registry.ollama.ai", "library")
_OLLAMA_SERVICE_FOLDERS = ("/usr/share/ollama/.ollama/models", "/var/lib/ollama/.ollama/models", "/var/lib/ollama")
_OLLAMA_LAYER = "application/vnd.ollama.image."


class _Layer(msgspec.Struct, rename="camel"):
    media_type: str
    digest: str


class _Manifest(msgspec.Struct):
    layers: list[_Layer]


class _LmStudioSettings(msgspec.Struct, rename="camel"):
    downloads_folder: str


def ollama_models() -> dict[str, Path]:
    """Find each model's manifest, by the name that `ollama list` shows, such as qwen3:8b."""
    folders = [os.environ.get("OLLAMA_MODELS"), Path.home() / ".ollama" / "models", *_OLLAMA_SERVICE_FOLDERS]
    models: dict[str, Path] = {}
    for folder in filter(None, folders):
        with suppress(OSError):  # The service's folder may be closed to this user.
            for manifest in sorted(Path(folder).expanduser().glob("manifests/*/*/*/[!.]*")):
                host, owner, model, tag = manifest.parts[-4:]
                place = (
                    [] if (host, owner) == _OLLAMA_LIBRARY else [owner] if host in _OLLAMA_LIBRARY else [host, owner]
                )
                models.setdefault(f"{'/'.join([*place, model])}:{tag}", manifest)
    return models


def ollama_name(typed: str) -> str | None:
    """Find the full name of the model that Ollama would take this for, if it has one."""
    wanted = typed.lower() if ":" in typed else f"{typed.lower()}:latest"
    return next((name for name in ollama_models() if name.lower() == wanted), None)


def ollama_files(name: str) -> list[Path]:
    if not (manifest := (models := ollama_models()).get(name)):
        advice = f"Get it with `ollama pull {name}`, or set OLLAMA_MODELS to the folder of Ollama's models."
        raise UserError(f"{unknown('Ollama model', name, models)} {advice}")
    try:
        layers = msgspec.json.decode(manifest.read_bytes(), type=_Manifest).layers
    except (OSError, msgspec.DecodeError):
        raise UserError(f"Ollama's record of {name} can't be read: {manifest}. Run: ollama pull {name}") from None
    if any(layer.media_type == _OLLAMA_LAYER + "adapter" for layer in layers):
        raise UserError(f"Ollama's {name} needs an adapter, which steertui doesn't apply. Merge it into the model.")
    digests = [layer.digest for layer in layers if layer.media_type == _OLLAMA_LAYER + "model"]
    if not digests:
        raise UserError(f"Ollama has no GGUF file of {name} on this machine. Pick another model.")
    return [manifest.parents[4] / "blobs" / Path(digest.replace(":", "-")).name for digest in digests]


def lm_studio_files() -> dict[str, Path]:
    """List each GGUF file by its path in LM Studio's folder, which is PUBLISHER/REPOSITORY/FILE."""
    homes = [Path.home() / ".lmstudio", Path.home() / ".cache" / "lm-studio"]
    with suppress(OSError, UnicodeDecodeError):
        homes.insert(0, Path((Path.home() / ".lmstudio-home-pointer").read_text().strip()))
    folders = [home / "models" for home in homes]
    for home in homes:
        with suppress(OSError, msgspec.DecodeError):
            settings = msgspec.json.decode((home / "settings.json").read_bytes(), type=_LmStudioSettings)
            folders.insert(0, Path(settings.downloads_folder))
    files: dict[str, Path] = {}
    for folder in folders:
        with suppress(OSError):
            for path in sorted(folder.glob("*/*/**/*.gguf")):
                files.setdefault(path.relative_to(folder).as_posix(), path)
    return files
