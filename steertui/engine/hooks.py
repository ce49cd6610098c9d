"""Add pushes to the residual stream for the length of one forward pass."""

from collections.abc import Mapping
from contextlib import AbstractContextManager

import numpy as np
import torch
from torch import Tensor

from steertui.errors import UserError, explain
from steertui.model.capture import Floats
from steertui.model.layers import visiting
from steertui.model.load import Model, Report, load
from steertui.model.setup import Choice


def pushing(model: Model, pushes: Mapping[int, Floats]) -> AbstractContextManager[None]:
    """`pushes` holds [rows, 1 or positions, width] by layer. The sum is taken in float32."""

    def add(number: int, hidden: Tensor) -> Tensor:
        return (hidden + torch.from_numpy(pushes[number]).to(hidden.device, non_blocking=hidden.is_cuda)).to(
            hidden.dtype
        )

    return visiting(model.layers, pushes, add)


def load_steerable(choice: Choice, report: Report = lambda doing, share: None) -> Model:
    """Load a model, and refuse it unless a push changes its logits: a hook can attach and do nothing."""
    model = load(choice, report)
    push = np.zeros((2, 1, model.width), np.float32)
    push[1] = np.random.RandomState(0).standard_normal(model.width) * 10
    name, prompt = model.setup.model, model.chat.prompt("Hello")[-2:]
    try:
        batch = model.network.batch()
        batch.read([prompt[:1]], logits=False)
        with pushing(model, {len(model.layers) // 2: push}):
            plain, pushed = batch.fork([0, 0]).read([prompt[1:]] * 2)
    except Exception as error:  # An architecture that we have never seen can fail anywhere.
        raise UserError(f"{name} can't be steered. Pick another model. {explain(error)}") from None
    if not plain.isfinite().all():
        raise UserError(f"{name} overflows in {model.setup.dtype}. Try --dtype float32.")
    if torch.allclose(plain, pushed, atol=1e-4):
        raise UserError(f"{name} can't be steered: a push leaves its output as it was. Pick another model.")
    return model
