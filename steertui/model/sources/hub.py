"""Find a model in the Hugging Face cache, or download it."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import huggingface_hub as hub
import psutil
from huggingface_hub import constants, errors

from steertui.common import text
from steertui.common.errors import UserError, unknown
from steertui.model.sources import folder as folders
from steertui.model.sources.catalog import ALIASES, short_name

_SMALL_FILES = (".json", ".jinja", ".model", ".txt", ".tiktoken")


@dataclass(frozen=True)
class Download:
    repo: str
    revision: str | None
    files: dict[str, int]
    """The size in bytes of each file that the cache lacks, by name. Weights come last."""
    main: str = "config.json"
    """A file that is fetched in any case, and whose path shows the revision's folder."""

    @property
    def size(self) -> int:
        return sum(self.files.values())

    @property
    def announcement(self) -> str:
        return f"Downloading {short_name(self.repo)}: {text.size(self.size)}"


def cached(repo: str, revision: str | None = None) -> Path | None:
    """Find the folder of a fully cached model. This never asks the network, so a cached model never changes."""
    adapter = cached_file(repo, folders.ADAPTER_CONFIG, revision)
    config = adapter or cached_file(repo, "config.json", revision)
    if not config or folders.missing(config.parent) or (adapter and not folders.adapter_files(adapter.parent)):
        return None
    return config.parent


def cached_repos() -> dict[str, int]:
    """Measure the size on disk of each repository of which the cache has anything."""
    try:
        repos = hub.scan_cache_dir().repos
    except errors.CacheNotFound:
        return {}
    return dict(sorted((repo.repo_id, repo.size_on_disk) for repo in repos if repo.repo_type == "model"))


def cached_files(repo: str) -> dict[str, Path]:
    """List the cached files of all revisions of a repository, by name. The earliest download of a name counts."""
    snapshots = Path(constants.HF_HUB_CACHE, f"models--{repo.replace('/', '--')}", "snapshots")
    files = [(folder, path) for folder in snapshots.glob("*") for path in folder.rglob("*") if path.is_file()]
    files.sort(key=lambda file: -file[1].lstat().st_mtime)
    return {path.relative_to(folder).as_posix(): path for folder, path in files}


def has_token() -> bool:
    return bool(hub.get_token())


def plan(repo: str, revision: str | None = None) -> Download:
    with _explained(repo):
        info = hub.model_info(repo, revision=revision, timeout=20)
        names = [file.rfilename for file in info.siblings or [] if "/" not in file.rfilename]
        weights, adapter = folders.weight_names(names) if "config.json" in names else [], folders.adapter_names(names)
        if not weights and not adapter:
            has_gguf = any(name.endswith(".gguf") for name in names)
            advice = f"For its GGUF files, add a precision: {repo}:Q4_K_M" if has_gguf else "Pick another model."
            raise UserError(f"{repo} holds no transformers model (config.json and model.safetensors). {advice}")
        wanted = [name for name in names if name.endswith(_SMALL_FILES) and name != folders.ADAPTER_CONFIG]
        wanted += adapter + weights
        files = [hub.hf_hub_download(repo, name, revision=revision, dry_run=True) for name in wanted]
    sizes = {file.filename: file.file_size or 0 for file in files}
    needed = {file.filename: sizes[file.filename] for file in files if file.will_download}
    return Download(repo, revision, needed, "config.json" if weights else folders.ADAPTER_CONFIG)


def cached_file(repo: str, name: str, revision: str | None = None) -> Path | None:
    with _explained(repo):
        path = hub.try_to_load_from_cache(repo, name, revision=revision)
    return Path(path) if isinstance(path, str) else None


def file_names(repo: str) -> list[str]:
    """List a repository's files. If the hub can't list them, return those in the cache."""
    try:
        with _explained(repo):
            return [file.rfilename for file in hub.model_info(repo, timeout=20).siblings or []]
    except UserError:
        if names := cached_files(repo):
            return sorted(names)
        raise


def plan_files(repo: str, names: Sequence[str]) -> Download:
    with _explained(repo):
        sizes = {name: hub.hf_hub_download(repo, name, dry_run=True).file_size or 0 for name in names}
    return Download(repo, None, sizes, names[-1])


def fetch(repo: str, names: Sequence[str], report: Callable[[float], None]) -> Path:
    """Download the named files unless all of them are cached, and return the last one's path."""
    paths = [cached_file(repo, name) for name in names]
    return (all(paths) and paths[-1]) or download(plan_files(repo, names), report) / names[-1]


def discard_downloads() -> None:
    """Delete this process's unfinished downloads before it ends. The hub client never resumes such a file."""
    for file in psutil.Process().open_files():
        if file.path.endswith(".incomplete"):
            Path(file.path).unlink(missing_ok=True)


def download(planned: Download, report: Callable[[float], None] = lambda progress: None) -> Path:
    """Fetch the files, and return their revision's folder. An error raised in `report` ends the download."""
    done = 0

    class Bar:
        """A stand-in for the hub client's tqdm bar. The real one starts a helper process, which Textual breaks."""

        def __init__(self, total: int | None = None, **_: object) -> None:
            self.total, self.n = total, 0

        def update(self, count: int = 1) -> None:
            nonlocal done
            done += count
            report(min(1.0, done / max(1, planned.size)))

        def ignore(self, *_: object, **__: object) -> None:
            pass

        def __enter__(self) -> "Bar":
            return self

        update_transfer = set_postfix_str = set_transfer_postfix_str = refresh = close = __exit__ = ignore

    bar: Any = Bar
    report(0.0)
    with _explained(planned.repo), _over_http(planned):
        for name in planned.files:
            hub.hf_hub_download(planned.repo, name, revision=planned.revision, tqdm_class=bar)
        main = hub.hf_hub_download(planned.repo, planned.main, revision=planned.revision, tqdm_class=bar)
    return Path(main).parents[planned.main.count("/")]


@contextmanager
def _over_http(planned: Download) -> Iterator[None]:
    """Keep the client from using Xet, unless the user has set HF_HUB_DISABLE_XET=0 or a file is too large for HTTP.

    Xet reports progress from threads of its own, and only when it has written whole chunks. So the bar would stand
    still, and an error raised in the report could not end the download.
    """
    was_disabled = constants.HF_HUB_DISABLE_XET
    too_large = max(planned.files.values(), default=0) > constants.MAX_HTTP_DOWNLOAD_SIZE
    if "HF_HUB_DISABLE_XET" not in os.environ and not too_large:
        constants.HF_HUB_DISABLE_XET = True
    try:
        yield
    finally:
        constants.HF_HUB_DISABLE_XET = was_disabled


@contextmanager
def _explained(repo: str) -> Iterator[None]:
    try:
        yield
    except errors.HFValidationError:
        raise _not_found(repo) from None
    except (OSError, errors.HTTPError) as error:  # type: ignore[attr-defined]
        raise _user_error(repo, error) from None


def _user_error(repo: str, error: Exception) -> UserError:
    # The client wraps the hub's answer in an error about its cache.
    if isinstance(error.__cause__, errors.HfHubHTTPError | errors.OfflineModeIsEnabled):
        error = error.__cause__
    if isinstance(error, errors.GatedRepoError):
        return UserError(
            f"{repo} is gated. Accept its licence at https://huggingface.co/{repo}, then set HF_TOKEN "
            "(in the environment or in .env) to a token of that account."
        )
    if isinstance(error, errors.RepositoryNotFoundError):
        return _not_found(repo)
    if isinstance(error, errors.OfflineModeIsEnabled):
        return UserError(f"{repo} isn't downloaded and HF_HUB_OFFLINE is set. Unset it, or pick a cached model.")
    if isinstance(error, errors.HfHubHTTPError):
        return UserError(
            f"The hub refused {repo} (HTTP {error.response.status_code}). Check the name, and that HF_TOKEN "
            "may read it, or pick another model."
        )
    if isinstance(error, OSError) and error.errno and not isinstance(error, ConnectionError | TimeoutError):
        return UserError(f"Can't store {repo}: {error.strerror} in the hub's cache. Set HF_HOME to another folder.")
    return UserError(
        f"Can't reach the Hugging Face Hub to download {repo}. Check the network, or pick a cached model "
        "(`steertui doctor` lists them)."
    )


def _not_found(repo: str) -> UserError:
    if "/" not in repo:
        return UserError(f"{unknown('model', repo, ALIASES)} A hub id (owner/name), a folder or a GGUF file works too.")
    return UserError(
        f"{repo} is neither a folder nor a model on the Hugging Face Hub. Check the spelling; "
        "a private model needs HF_TOKEN."
    )
