"""The models that have a short name."""

from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class CatalogEntry:
    alias: str
    repo: str
    parameters: float
    """A rounded count for the model picker. Loading gets the exact one from the hub or the files."""
    gated: bool = False
    gguf: str = ""
    """The repository of the GGUF files that the model's own publisher made."""
    gguf_precisions: tuple[str, ...] = ("Q8_0", "Q4_K_M")
    """Those of its files that can stand in for int8 and int4, the more exact first."""


CATALOG = (
    CatalogEntry("tiny", "HuggingFaceTB/SmolLM2-135M-Instruct", 0.135e9),
    CatalogEntry(
        "smol",
        "HuggingFaceTB/SmolLM2-360M-Instruct",
        0.362e9,
        gguf="HuggingFaceTB/SmolLM2-360M-Instruct-GGUF",
        gguf_precisions=("Q8_0",),
    ),
    CatalogEntry(
        "smol1.7b",
        "HuggingFaceTB/SmolLM2-1.7B-Instruct",
        1.7e9,
        gguf="HuggingFaceTB/SmolLM2-1.7B-Instruct-GGUF",
        gguf_precisions=("Q4_K_M",),
    ),
    CatalogEntry("smol3b", "HuggingFaceTB/SmolLM3-3B", 3.08e9),
    CatalogEntry(
        "granite2b", "ibm-granite/granite-3.3-2b-instruct", 2.53e9, gguf="ibm-granite/granite-3.3-2b-instruct-GGUF"
    ),
    CatalogEntry(
        "granite8b", "ibm-granite/granite-3.3-8b-instruct", 8.17e9, gguf="ibm-granite/granite-3.3-8b-instruct-GGUF"
    ),
    CatalogEntry("qwen", "Qwen/Qwen3-1.7B", 2.0e9, gguf="Qwen/Qwen3-1.7B-GGUF", gguf_precisions=("Q8_0",)),
    CatalogEntry("qwen8b", "Qwen/Qwen3-8B", 8.2e9, gguf="Qwen/Qwen3-8B-GGUF"),
    CatalogEntry("llama8b", "meta-llama/Llama-3.1-8B-Instruct", 8.0e9, gated=True),
    CatalogEntry(
        "gemma1b",
        "google/gemma-3-1b-it",
        1.0e9,
        gated=True,
        gguf="google/gemma-3-1b-it-qat-q4_0-gguf",
        gguf_precisions=("Q4_0",),
    ),
    CatalogEntry("gemma2b", "google/gemma-2-2b-it", 2.6e9, gated=True),
    CatalogEntry("gemma9b", "google/gemma-2-9b-it", 9.2e9, gated=True),
    CatalogEntry("coder7b", "Qwen/Qwen2.5-Coder-7B-Instruct", 7.6e9, gguf="Qwen/Qwen2.5-Coder-7B-Instruct-GGUF"),
    CatalogEntry("codegemma", "google/codegemma-7b-it", 8.5e9, gated=True),
)
ALIASES = {entry.alias: entry for entry in CATALOG}


def entry_of(repo: str) -> CatalogEntry | None:
    return next((entry for entry in CATALOG if entry.repo == repo), None)


def short_name(name: str) -> str:
    """Strip a source's name of its owner or parent folders."""
    return Path(name).name
