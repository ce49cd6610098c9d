"""The models that have a short name."""

from dataclasses import dataclass
from pathlib import Path

from steertui.common import paths


@dataclass(frozen=True)
class CatalogEntry:
    alias: str
    repo: str
    parameters: float
    """A rounded count for the model picker. Loading gets the exact one from the hub or the files."""
    gated: bool = False


CATALOG = (
    CatalogEntry("tiny", "HuggingFaceTB/SmolLM2-135M-Instruct", 0.135e9),
    CatalogEntry("smol", "HuggingFaceTB/SmolLM2-360M-Instruct", 0.362e9),
    CatalogEntry("smol1.7b", "HuggingFaceTB/SmolLM2-1.7B-Instruct", 1.7e9),
    CatalogEntry("smol3b", "HuggingFaceTB/SmolLM3-3B", 3.08e9),
    CatalogEntry("granite2b", "ibm-granite/granite-3.3-2b-instruct", 2.53e9),
    CatalogEntry("qwen", "Qwen/Qwen3-1.7B", 2.0e9),
    CatalogEntry("qwen8b", "Qwen/Qwen3-8B", 8.2e9),
    CatalogEntry("llama8b", "meta-llama/Llama-3.1-8B-Instruct", 8.0e9, gated=True),
    CatalogEntry("gemma1b", "google/gemma-3-1b-it", 1.0e9, gated=True),
    CatalogEntry("gemma2b", "google/gemma-2-2b-it", 2.6e9, gated=True),
    CatalogEntry("gemma9b", "google/gemma-2-9b-it", 9.2e9, gated=True),
    CatalogEntry("coder7b", "Qwen/Qwen2.5-Coder-7B-Instruct", 7.6e9),
    CatalogEntry("codegemma", "google/codegemma-7b-it", 8.5e9, gated=True),
)
ALIASES = {entry.alias: entry for entry in CATALOG}


def resolve(model: str) -> str:
    """Give the hub id or absolute folder that `--model` names."""
    model = model.strip()
    if entry := ALIASES.get(model.lower()):
        return entry.repo
    folder = paths.from_user(model)
    return str(folder.resolve()) if model and folder.is_dir() else model


def short_name(name: str) -> str:
    """Give a resolved name without its owner or parent folders."""
    return Path(name).name
