"""Find the folders of a model in transformers' format: its weights, and the LoRA adapter that goes on them."""

import json
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

from steertui.common import paths
from steertui.common.errors import UserError
from steertui.common.jobs import ProgressCallback
from steertui.model.sources import folder as folders
from steertui.model.sources import hub, revision


@dataclass(frozen=True)
class Checkpoint:
    base: Path
    from_hub: bool
    """Whether the base lies in the hub's cache, where a folder is named by its revision."""
    adapter: Path | None = None
    pending: hub.Download | None = None
    """The weights that are still to be downloaded. Until then, the base has only its configuration."""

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

    def revision(self, in_use: revision.InUse) -> str:
        base = self.base.name if self.from_hub else revision.of_folder(self.base, in_use)
        if not self.adapter:
            return base
        return revision.with_adapter(base, _adapter_config(self.adapter), folders.adapter_files(self.adapter)[-1])


@dataclass(frozen=True)
class TransformersSource:
    name: str
    """A hub id, or the absolute path of a folder."""
    hub_revision: str | None = None

    @property
    def is_folder(self) -> bool:
        return Path(self.name).is_absolute()

    def on_this_machine(self) -> Checkpoint | None:
        """Find the model without the network. Return None unless all of it is here."""
        with suppress(UserError):
            return self.find(None)
        return None

    def find(self, report: ProgressCallback | None) -> Checkpoint:
        """Find the folders, and download what they lack except for weights. Without `report`, the hub isn't asked."""
        own = self._own_folder(report)
        name, folder = self.name, own.base
        if own.pending or not folders.adapter_files(folder):
            return own
        config = _adapter_config(folder)
        if folders.weights(folder):
            return replace(own, adapter=folder)
        advice = f"Name it as base_model_name_or_path in {folder / folders.ADAPTER_CONFIG}."
        if not (named := config.get("base_model_name_or_path")) or not isinstance(named, str):
            raise UserError(f"{name} is an adapter that doesn't name its base model. {advice}")
        path = paths.from_user(named)
        base_name = next((str(it.resolve()) for it in (folder / path, path) if it.is_dir()), named)
        if path.is_absolute() and not path.is_dir():
            raise UserError(f"{name} is an adapter for {named}, and there is no such folder. {advice}")
        base = TransformersSource(base_name, str(config.get("revision") or "") or None)._own_folder(report)
        if folders.adapter_files(base.base):
            raise UserError(f"{name} is an adapter for {named}, which holds an adapter itself. Merge that one first.")
        return replace(base, adapter=folder)

    def _own_folder(self, report: ProgressCallback | None) -> Checkpoint:
        if not (folder := Path(self.name) if self.is_folder else hub.cached(self.name, self.hub_revision)):
            if not report:
                raise UserError(f"{self.name} isn't downloaded.")
            report(f"Looking up {self.name}", None)
            lacking = hub.plan(self.name, self.hub_revision)
            if folders.weight_names(lacking.files):
                rest = {name: size for name, size in lacking.files.items() if name != lacking.main}
                return Checkpoint(hub.download(replace(lacking, files={})), True, pending=replace(lacking, files=rest))
            folder = hub.download(lacking, partial(report, lacking.announcement))
        if missing := folders.missing(folder):
            raise UserError(f"{self.name} lacks {missing}. It must be a model as `save_pretrained` writes it.")
        return Checkpoint(folder, from_hub=not self.is_folder)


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
