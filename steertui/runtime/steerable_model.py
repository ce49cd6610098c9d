"""Load a model for steering. Every front end gets its model here."""

import numpy as np

from steertui.common import notices
from steertui.common.errors import UserError, explain
from steertui.common.jobs import ProgressCallback
from steertui.directions.storage import store
from steertui.model.loading.load import load
from steertui.model.model import Model
from steertui.model.setup import LoadOptions
from steertui.model.sources.catalog import short_name


def load_model(options: LoadOptions, report: ProgressCallback = lambda doing, progress: None) -> Model:
    model = load(options, report, store.revisions)
    if not options.logged_revision:
        model.chat.check(short_name(model.setup.model))
    _check_steerable(model)
    if not model.chat.has_template:
        notices.show(f"{short_name(model.setup.model)} has no chat template, so it continues your text as typed.")
    store.report_unused(model.setup, model.fingerprint)
    return model


def _check_steerable(model: Model) -> None:
    """Refuse a model unless a push changes its logits. On a new architecture, a hook can attach and do nothing."""
    push = np.zeros((2, 1, model.hidden_size), np.float32)
    push[1] = np.random.RandomState(0).standard_normal(model.hidden_size) * 10
    name, layer, prompt = model.setup.model, model.layer_count // 2, model.chat.prompt("Hello, you")[-2:]
    try:
        batch = model.backend.batch()
        batch.forward([prompt[:1]], logits=False)
        output = batch.fork([0, 0]).forward([prompt[1:]] * 2, {layer: push}, capture=[layer])
        plain, pushed = output.logits
    except Exception as error:  # An architecture that we have never seen can fail anywhere.
        raise UserError(f"{name} can't be steered. Pick another model. {explain(error)}") from None
    if output.layers and output.layers[layer].shape != push.shape:
        raise UserError(f"{name} can't be steered: its layers put out more than one stream. Pick another model.")
    if not np.isfinite(plain).all():
        raise UserError(f"{name} overflows in {model.setup.dtype}. Try --dtype float32.")
    if np.allclose(plain, pushed, atol=1e-4):
        raise UserError(f"{name} can't be steered: a push leaves its output as it was. Pick another model.")
