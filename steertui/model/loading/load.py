"""Load the model that `--model` names, with the back end that its files need."""

import logging
from collections.abc import Callable, Collection
from dataclasses import replace

from huggingface_hub.utils import logging as hub_logging

from steertui.common.jobs import ProgressCallback
from steertui.model.loading.load_gguf import load_gguf
from steertui.model.model import Model
from steertui.model.setup import LoadOptions
from steertui.model.sources.catalog import resolve
from steertui.model.sources.gguf_names import is_gguf


def load(
    load_options: LoadOptions,
    report: ProgressCallback = lambda doing, share: None,
    revisions_in_use: Callable[[], Collection[str]] | None = None,
) -> Model:
    hub_logging.set_verbosity(logging.CRITICAL)  # Its warnings would tear the screen.
    name = resolve(load_options.model)
    if is_gguf(name):
        return load_gguf(name, load_options, report)
    report("Starting PyTorch", None)
    from steertui.model.loading.load_torch import load_torch
    from steertui.model.planning.small_gpu import UseGguf

    try:
        return load_torch(name, load_options, report, revisions_in_use)
    except UseGguf as instead:
        return load_gguf(instead.name, replace(load_options, dtype="auto", quantize="auto"), report)
