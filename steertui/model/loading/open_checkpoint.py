"""Get a model in transformers' format ready to be planned: find it, merge its adapter, and measure it."""

import hashlib
import shutil
from dataclasses import dataclass, replace
from pathlib import Path

from steertui.common import paths
from steertui.common.files import locked
from steertui.common.jobs import ProgressCallback
from steertui.model.planning.model_size import ModelSize, measure
from steertui.model.sources.catalog import short_name
from steertui.model.sources.checkpoint import Checkpoint, TransformersSource
from steertui.model.sources.folder import LoadedFiles, load_errors_explained
from steertui.model.sources.revision import InUse


@dataclass(frozen=True)
class Opened:
    checkpoint: Checkpoint
    folder: Path
    """Where the weights to load are: the checkpoint's own, or their copy with the adapter merged in."""
    files: LoadedFiles
    size: ModelSize


def open_checkpoint(
    source: TransformersSource, logged_revision: str, in_use: InUse, report: ProgressCallback
) -> Opened:
    """Weights that aren't on this machine are left pending, and the configuration tells their size."""
    name, checkpoint = source.name, source.find(report)
    folder = checkpoint.base
    if pending := checkpoint.pending:
        return Opened(checkpoint, folder, LoadedFiles([]), measure(pending.repo, folder, has_weights=False))
    files = LoadedFiles(checkpoint.files())
    # Earlier releases left out an adapter that lay beside its base, and logged the base's revision.
    if logged_revision and checkpoint.adapter == checkpoint.base:
        bare = replace(checkpoint, adapter=None)
        checkpoint = bare if bare.revision(in_use) == logged_revision else checkpoint
    if checkpoint.adapter:
        copies = paths.cache() / "merged" / hashlib.sha256(bytes(checkpoint.adapter)).hexdigest()[:16]
        folder = copies / checkpoint.revision(in_use)
        with locked(copies):
            if not folder.is_dir():
                report(f"Merging the adapter of {short_name(name)}", None)
                from steertui.model.loading import adapter  # peft takes seconds to import.

                shutil.rmtree(copies, ignore_errors=True)  # These are of the adapter's earlier states.
                base_size = measure(name, checkpoint.base)
                with load_errors_explained(name):
                    adapter.merge(checkpoint.base, base_size, checkpoint.adapter, copies / "draft")
                files.check()
                (copies / "draft").rename(folder)
        files = LoadedFiles(Checkpoint(folder, from_hub=False).files())
    report(f"Loading {short_name(name)}", None)
    return Opened(checkpoint, folder, files, measure(name, folder))
