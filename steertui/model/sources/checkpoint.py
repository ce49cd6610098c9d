"""Find the folders of a model in transformers' format: its weights, and the LoRA adapter that goes on them."""

import json
from collections.abc import Callable, Collection
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from steertui.common import paths
from steertui.common.errors import UserError
from steertui.model.sources import folder as folders
from steertui.model.sources import hub, revision


@dataclass(frozen=True)
class Checkpoint:
    base: Path
    from_hub: bool
    """Whether the base lies in the hub's cache, where a folder is named by its revision."""
    adapter: Path | None = None

    def files(self) -> list[Path]:
        adapter = folders.adapter_files(self.adapter) if self.adapter else []
        return [self.base / "config.json", *folders.weights(self.base), *adapter]

    @property
    def tokenizer(self) -> Path:
        """An adapter that was trained with tokens or a template of its own comes with its tokenizer."""
        return self.adapter if self.adapter and folders.has_tokenizer(self.adapter) else self.base

    @property
    def generation(self) -> Path:
        """This is the folder whose generation_config.json counts."""
        return self.adapter if self.adapter and (self.adapter / "generation_config.json").is_file() else self.base

    def revision(self, in_use: Callable[[], Collection[str]] | None) -> str:
        base = self.base.name if self.from_hub else revision.of_folder(self.base, in_use)
        if not self.adapter:
            return base
        return revision.with_adapter(base, _adapter_config(self.adapter), folders.adapter_files(self.adapter)[-1])


def find(name: str, version: str | None, download: Callable[[str, str | None], Path]) -> Checkpoint:
    """Find what a resolved name stands for. `download` fetches a revision of a repository that isn't cached."""
    folder, from_hub = _whole_folder(name, version, download)
    if not folders.adapter_files(folder):
        return Checkpoint(folder, from_hub)
    config = _adapter_config(folder)
    if folders.weights(folder):
        return Checkpoint(folder, from_hub, folder)
    advice = f"Name it as base_model_name_or_path in {folder / folders.ADAPTER_CONFIG}."
    if not (named := config.get("base_model_name_or_path")) or not isinstance(named, str):
        raise UserError(f"{name} is an adapter that doesn't name its base model. {advice}")
    path = paths.from_user(named)
    base_name = next((str(it.resolve()) for it in (folder / path, path) if it.is_dir()), named)
    if path.is_absolute() and not path.is_dir():
        raise UserError(f"{name} is an adapter for {named}, and there is no such folder. {advice}")
    base, from_hub = _whole_folder(base_name, str(config.get("revision") or "") or None, download)
    if folders.adapter_files(base):
        raise UserError(f"{name} is an adapter for {named}, which holds an adapter itself. Merge that one first.")
    return Checkpoint(base, from_hub, folder)


def on_this_machine(name: str) -> Checkpoint | None:
    """Find a model without the network. Return None unless all of it is here."""

    def refuse(repo: str, version: str | None) -> Path:
        raise UserError(f"{repo} isn't downloaded.")

    with suppress(UserError):
        return find(name, None, refuse)
    return None


def _whole_folder(name: str, version: str | None, download: Callable[[str, str | None], Path]) -> tuple[Path, bool]:
    local = Path(name).is_absolute() and Path(name).is_dir()
    folder = Path(name) if local else hub.cached(name, version) or download(name, version)
    if lacking := folders.missing(folder):
        raise UserError(f"{name} lacks {lacking}. It must be a model as `save_pretrained` writes it.")
    return folder, not local


def _adapter_config(folder: Path) -> dict[str, Any]:
    path = folder / folders.ADAPTER_CONFIG
    try:
        config: dict[str, Any] = json.loads(path.read_bytes())
        kind = config["peft_type"]
    except (ValueError, KeyError, TypeError):
        raise UserError(f"{path} is not the configuration of a peft adapter.") from None
    if kind != "LORA":
        raise UserError(f"{folder} has a {kind} adapter, and steertui applies only LoRA. Merge it into its model.")
    return config
