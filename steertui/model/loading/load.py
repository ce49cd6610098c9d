"""Load the model that `--model` names: parse the name, plan the load, and carry the plan out."""

import logging
from functools import cache, partial

from huggingface_hub.utils import logging as hub_logging

from steertui.common import notices
from steertui.common.errors import UserError
from steertui.common.jobs import ProgressCallback
from steertui.common.text import size
from steertui.model.loading.load_gguf import load_gguf
from steertui.model.loading.open_checkpoint import open_checkpoint
from steertui.model.model import Model
from steertui.model.planning import usual_precision
from steertui.model.planning.plan import GgufPlan, Plan, TorchPlan, plan_load
from steertui.model.setup import LoadOptions
from steertui.model.sources import hub
from steertui.model.sources.checkpoint import TransformersSource
from steertui.model.sources.revision import InUse
from steertui.model.sources.source import parse


def load(options: LoadOptions, report: ProgressCallback = lambda doing, progress: None, in_use: InUse = None) -> Model:
    hub_logging.set_verbosity(logging.CRITICAL)  # Its warnings would tear the screen.
    source = parse(options.model, options.revision)
    if isinstance(source, TransformersSource):
        report("Starting PyTorch", None)
    opened = cache(partial(open_checkpoint, logged_revision=options.logged_revision, in_use=in_use, report=report))
    make_plan = partial(plan_load, source, options, lambda source: opened(source).size)
    plan = _accepted(make_plan())
    if isinstance(plan, TorchPlan) and (weights := opened(plan.source).checkpoint.pending):
        fit = plan.fit
        needs = f"it needs about {size(fit.memory)} of the {size(fit.free)} free on {fit.machine.device}"
        hub.download(weights, partial(report, f"{weights.announcement}. It fits: {needs}, in {fit.precision}"))
        opened.cache_clear()
        if opened(plan.source).size != plan.size:  # The files hold other tensors than the configuration calls for.
            plan = _accepted(make_plan(), already_shown=plan.notice)
    if isinstance(plan, GgufPlan):
        model = load_gguf(plan.source, options, report)
    else:
        from steertui.model.loading.load_torch import load_torch

        model = load_torch(plan, opened(plan.source), options.round_inputs, in_use, report)
    for device, precision in plan.choices.items():
        usual_precision.record(source.name, device, options, precision)
    return model


def _accepted(plan: Plan, already_shown: str = "") -> Plan:
    if plan.refusal:
        raise UserError(plan.refusal)
    if plan.notice not in ("", already_shown):
        notices.show(plan.notice)
    return plan
