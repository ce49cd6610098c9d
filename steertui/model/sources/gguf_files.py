"""Find the files of a GGUF model: on disk, in the folders of Ollama and LM Studio, or on the hub."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from steertui.common.errors import UserError, explain
from steertui.common.jobs import ProgressCallback
from steertui.common.text import size
from steertui.model.sources import gguf_names, gguf_stores, hub


@dataclass(frozen=True)
class StoredModel:
    model: str
    """What `--model` takes for it."""
    name: str
    source: str
    size: int


def on_this_machine(name: str) -> list[Path] | None:
    """Give the parts of the model with this resolved name, or None if they have to be downloaded."""
    if Path(name).is_absolute():
        return [*map(Path, gguf_names.parts(name))]
    if name.startswith(gguf_stores.OLLAMA):
        return gguf_stores.ollama_files(name.removeprefix(gguf_stores.OLLAMA))
    repo, _, precision = name.partition(":")
    in_lm_studio = {
        path[len(repo) + 1 :]: file
        for path, file in gguf_stores.lm_studio_files().items()
        if path.lower().startswith(f"{repo.lower()}/")
    }
    for files in (hub.cached_files(repo), in_lm_studio):
        first = gguf_names.choose(files, precision)
        if first and all(part in files for part in gguf_names.parts(first)):
            return [files[part] for part in gguf_names.parts(first)]
    return None


def download(name: str, free_memory: float, report: ProgressCallback) -> list[Path]:
    repo, _, precision = name.partition(":")
    report(f"Looking up {repo}", None)
    names = hub.file_names(repo)
    if not (models := gguf_names.models_among(names)):
        raise UserError(f"{repo} has no GGUF file. Name a repository that has one, or leave out the precision.")
    if not (first := gguf_names.choose(names, precision)):
        choices = ", ".join(sorted({*map(gguf_names.precision_of, models)}))
        raise UserError(f"{repo} has no {precision or 'Q4_K_M or Q8_0'}. After a colon, name one of: {choices}.")
    parts = gguf_names.parts(first)
    planned = hub.plan_files(repo, parts)
    if planned.size > free_memory:
        raise UserError(
            f"{name} takes {size(planned.size)}, and this machine has {size(free_memory)} of memory free. Close other "
            "programs, or pick a smaller model or precision."
        )
    doing = f"Downloading {Path(first).name}: {size(planned.size)}"
    report(doing, 0.0)
    hub.fetch_planned(planned, lambda share: report(doing, share))
    return [hub.cached_files(repo)[part] for part in parts]


def check(path: Path) -> None:
    """Refuse a file that is missing, or is no GGUF file at all."""
    try:
        with path.open("rb") as file:
            start = file.read(64)
    except FileNotFoundError:
        whole = " A split model needs all its parts in one folder." if len(gguf_names.parts(path.name)) > 1 else ""
        raise UserError(f"There is no file {path}.{whole}") from None
    except OSError as error:
        raise UserError(f"Can't read {explain(error)}") from None
    if start.startswith(b"version https://git-lfs"):
        raise UserError(f"{path} is only Git LFS's pointer to a model. Run `git lfs pull` in its folder.")
    if not start.startswith(b"GGUF"):
        raise UserError(f"{path} is not a GGUF file. --model takes one of those, or a model's whole folder.")


def stored_models() -> list[StoredModel]:
    """List the whole GGUF models that Ollama, LM Studio and the hub's cache have."""
    models = []
    for model, name, source in _candidates():
        with suppress(UserError, OSError):
            if parts := on_this_machine(model):
                models.append(StoredModel(model, name, source, sum(part.stat().st_size for part in parts)))
    return models


def _candidates() -> Iterator[tuple[str, str, str]]:
    for name in gguf_stores.ollama_models():
        yield gguf_stores.OLLAMA + name, name, "Ollama"
    files = gguf_stores.lm_studio_files()
    for name in sorted(gguf_names.models_among(files)):
        if name in files:
            yield str(files[name]), Path(name).stem, "LM Studio"
    for repo in hub.cached_repos():
        for precision in sorted({*map(gguf_names.precision_of, gguf_names.models_among(hub.cached_files(repo)))}):
            yield f"{repo}:{precision}", f"{Path(repo).name}:{precision}", "hub"
