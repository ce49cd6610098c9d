"""Add pushes to the residual stream for the length of one forward pass."""

from collections.abc import Sequence
from contextlib import AbstractContextManager

import numpy as np
import torch
from torch import Tensor

from steertui import notices
from steertui.directions import store
from steertui.engine.holds import Echo, Hold
from steertui.engine.pushes import Push
from steertui.errors import UserError, explain
from steertui.model.catalog import short
from steertui.model.layers import visiting
from steertui.model.load import Model, load
from steertui.model.setup import Choice
from steertui.work import Report


def pushing(model: Model, pushes: Sequence[Sequence[Push]]) -> AbstractContextManager[None]:
    """`pushes` holds each row's push, for each position or once for all. The sum is taken in float32."""

    def add(number: int, hidden: Tensor) -> Tensor:
        here = [[push.get(number) for push in rows] for rows in pushes]
        holds = any(isinstance(it, Hold) for rows in here for it in rows)
        read = hidden.float().cpu().numpy() if holds else None
        total = np.zeros((len(hidden), hidden.shape[1] if holds else len(here), model.width), np.float32)
        for position, rows in enumerate(here):
            at = slice(None) if len(here) == 1 else slice(position, position + 1)
            for row, it in enumerate(rows):  # A control's row comes after the one that it echoes.
                if isinstance(it, Hold):
                    assert read is not None
                    total[row, at] = it.push(read[row, at])
                elif it is not None:
                    total[row, at] = it.push() if isinstance(it, Echo) else it
        return (hidden + torch.from_numpy(total).to(hidden.device, non_blocking=hidden.is_cuda)).to(hidden.dtype)

    return visiting(model.layers, {layer for rows in pushes for push in rows for layer in push}, add)


def load_steerable(choice: Choice, report: Report = lambda doing, share: None) -> Model:
    """Load a model, and refuse it unless a push changes its logits: a hook can attach and do nothing."""
    model = load(choice, report, store.revisions)
    push = np.random.RandomState(0).standard_normal(model.width).astype(np.float32) * 10
    name, prompt = model.setup.model, model.chat.prompt("Hello, you")[-2:]
    try:
        batch = model.network.batch()
        batch.read([prompt[:1]], logits=False)
        with pushing(model, [[{}, {len(model.layers) // 2: push}]]):
            plain, pushed = batch.fork([0, 0]).read([prompt[1:]] * 2)
    except Exception as error:  # An architecture that we have never seen can fail anywhere.
        raise UserError(f"{name} can't be steered. Pick another model. {explain(error)}") from None
    if not plain.isfinite().all():
        raise UserError(f"{name} overflows in {model.setup.dtype}. Try --dtype float32.")
    if torch.allclose(plain, pushed, atol=1e-4):
        raise UserError(f"{name} can't be steered: a push leaves its output as it was. Pick another model.")
    if not model.chat.has_template:
        notices.tell(f"{short(name)} has no chat template, so it gets your text as typed, and continues it.")
    store.tell_of_unused(model.setup)
    return model
