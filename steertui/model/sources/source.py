"""Parse what `--model` names into a typed source. Nothing else decides what a name means."""

from pathlib import Path
from typing import TypeAlias

from steertui.common import paths
from steertui.common.errors import UserError
from steertui.model.sources import gguf_names, gguf_stores
from steertui.model.sources.catalog import ALIASES
from steertui.model.sources.checkpoint import TransformersSource
from steertui.model.sources.gguf_files import GgufSource
from steertui.model.sources.gguf_stores import OLLAMA

Source: TypeAlias = TransformersSource | GgufSource
"""Each has the `name` that logs and directions record, and finds its files with `on_this_machine`."""


def parse(model: str, revision: str | None = None) -> Source:
    model = model.strip()
    if entry := ALIASES.get(model.lower()):
        return TransformersSource(entry.repo, revision)
    path = paths.from_user(model)
    if model and path.is_dir():
        gguf = gguf_names.only_model_in(path.resolve())
        return GgufSource(str(gguf), "disk") if gguf else TransformersSource(str(path.resolve()))
    if path.is_file():
        return _gguf_file(path)
    if model.lower().startswith(OLLAMA):
        typed = model[len(OLLAMA) :].lstrip("/")
        return GgufSource(OLLAMA + (gguf_stores.ollama_name(typed) or typed), "ollama")
    if name := gguf_stores.ollama_name(model):
        return GgufSource(OLLAMA + name, "ollama")
    for name, file in gguf_stores.lm_studio_files().items():
        if model.lower() in (name.lower(), file.name.lower(), file.stem.lower()):
            return _gguf_file(file)
    if Path(model).is_absolute() or (model.lower().endswith(".gguf") and ":" not in model):
        return _gguf_file(path)  # Loading will say that there is no such file.
    return _not_on_this_machine(model.removeprefix("hf.co/"), revision)


def _gguf_file(file: Path) -> GgufSource:
    """A link is not followed, since the hub's cache links each part's name to a file that is named by its digest."""
    return GgufSource(gguf_names.parts(str(file.parent.resolve() / file.name))[0], "disk")


def _not_on_this_machine(model: str, revision: str | None) -> Source:
    repo, colon, precision = model.partition(":")
    if "/" in repo and (colon or repo.lower().endswith("gguf")):
        return GgufSource(model, "hub")
    if not colon:
        return TransformersSource(model, revision)
    if not (entry := ALIASES.get(repo.lower())):
        return GgufSource(OLLAMA + model, "ollama")
    if not entry.gguf:
        raise UserError(
            f"{repo}'s publisher has no quantized GGUF of it. Name a repository that has, as OWNER/NAME:{precision}."
        )
    return GgufSource(f"{entry.gguf}:{precision.upper()}", "hub")
