"""Find the files of a GGUF model: on disk, in the folders of Ollama and LM Studio, or on the hub."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Literal

from steertui.common.errors import UserError, explain
from steertui.common.jobs import ProgressCallback
from steertui.common.text import size
from steertui.model.sources import gguf_names, gguf_stores, hub


@dataclass(frozen=True)
class GgufSource:
    name: str
    """The absolute path of the first part, ollama:NAME:TAG, or REPO:PRECISION."""
    store: Literal["disk", "ollama", "hub"]

    def on_this_machine(self) -> list[Path] | None:
        """List the model's parts, or return None if they have to be downloaded."""
        if self.store == "disk":
            return [*map(Path, gguf_names.parts(self.name))]
        if self.store == "ollama":
            return gguf_stores.ollama_files(self.name.removeprefix(gguf_stores.OLLAMA))
        repo, _, precision = self.name.partition(":")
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

    def download(self, free_memory: float, report: ProgressCallback) -> list[Path]:
        repo, _, precision = self.name.partition(":")
        report(f"Looking up {repo}", None)
        names = hub.file_names(repo)
        if not (models := gguf_names.models_among(names)):
            raise UserError(f"{repo} has no GGUF file. Name a repository that has one, or leave out the precision.")
        if not (first := gguf_names.choose(names, precision)):
            choices = ", ".join(sorted({*map(gguf_names.precision_of, models)}))
            raise UserError(f"{repo} has no {precision or 'Q4_K_M or Q8_0'}. After a colon, name one of: {choices}.")
        planned = hub.plan_files(repo, gguf_names.parts(first))
        if planned.size > free_memory:
            raise UserError(
                f"{self.name} takes {size(planned.size)}, and this machine has {size(free_memory)} of memory free. "
                "Close other programs, or pick a smaller model or precision."
            )
        hub.download(planned, partial(report, f"Downloading {Path(first).name}: {size(planned.size)}"))
        return [hub.cached_files(repo)[part] for part in planned.files]


@dataclass(frozen=True)
class StoredModel:
    model: str
    """What `--model` takes for it."""
    name: str
    source: str
    size: int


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
    for gguf, name, keeper in _candidates():
        with suppress(UserError, OSError):
            if parts := gguf.on_this_machine():
                models.append(StoredModel(gguf.name, name, keeper, sum(part.stat().st_size for part in parts)))
    return models


def _candidates() -> Iterator[tuple[GgufSource, str, str]]:
    for name in gguf_stores.ollama_models():
        yield GgufSource(gguf_stores.OLLAMA + name, "ollama"), name, "Ollama"
    files = gguf_stores.lm_studio_files()
    for name in sorted(gguf_names.models_among(files)):
        if name in files:
            yield GgufSource(str(files[name]), "disk"), Path(name).stem, "LM Studio"
    for repo in hub.cached_repos():
        for precision in sorted({*map(gguf_names.precision_of, gguf_names.models_among(hub.cached_files(repo)))}):
            yield GgufSource(f"{repo}:{precision}", "hub"), f"{Path(repo).name}:{precision}", "hub"
