"""The models that have a short name."""

from dataclasses import dataclass
from pathlib import Path

from steertui import paths


@dataclass(frozen=True)
class Listed:
    alias: str
    repo: str
    parameters: float
    """Rounded, for the picker. Loading asks the hub or the files."""
    gated: bool = False


CATALOG = (
    Listed("tiny", "HuggingFaceTB/SmolLM2-135M-Instruct", 0.135e9),
    Listed("smol", "HuggingFaceTB/SmolLM2-360M-Instruct", 0.362e9),
    Listed("smol1.7b", "HuggingFaceTB/SmolLM2-1.7B-Instruct", 1.7e9),
    Listed("qwen", "Qwen/Qwen3-1.7B", 2.0e9),
    Listed("qwen8b", "Qwen/Qwen3-8B", 8.2e9),
    Listed("llama8b", "meta-llama/Llama-3.1-8B-Instruct", 8.0e9, gated=True),
    Listed("gemma1b", "google/gemma-3-1b-it", 1.0e9, gated=True),
    Listed("gemma2b", "google/gemma-2-2b-it", 2.6e9, gated=True),
    Listed("gemma9b", "google/gemma-2-9b-it", 9.2e9, gated=True),
    Listed("coder7b", "Qwen/Qwen2.5-Coder-7B-Instruct", 7.6e9),
    Listed("codegemma", "google/codegemma-7b-it", 8.5e9, gated=True),
)
ALIASES = {listed.alias: listed for listed in CATALOG}


def resolve(model: str) -> str:
    """The hub id or absolute folder that `--model` names."""
    model = model.strip()
    if listed := ALIASES.get(model.lower()):
        return listed.repo
    folder = paths.typed(model)
    return str(folder.resolve()) if model and folder.is_dir() else model


def short(name: str) -> str:
    """A resolved name without its owner or parent folders."""
    return Path(name).name
