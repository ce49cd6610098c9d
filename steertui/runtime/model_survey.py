"""Find out how each model of the picker would load on this machine."""

from functools import cache

import psutil

from steertui.common.errors import UserError
from steertui.common.text import size
from steertui.model.backends.llama import installation
from steertui.model.planning import gguf_placement, hardware, memory_fit
from steertui.model.planning.plan import GgufPlan, plan_load
from steertui.model.setup import LoadOptions
from steertui.model.sources import gguf_files
from steertui.model.sources.catalog import CATALOG, CatalogEntry
from steertui.model.sources.source import parse
from steertui.runtime.service_events import ModelOffer, ModelsSurveyed

# A GGUF's header isn't read here, so these proportions of common models stand in for it.
_CACHE_PER_WEIGHT, _LAYERS = 0.2, 32
_BYTES_IN_Q8, _BYTES_IN_Q4 = 8.5 / 8, 4.9 / 8


def survey(options: LoadOptions) -> ModelsSurveyed:
    machine, gpus = hardware.inspect(options.device), cache(installation.gpus)
    best = memory_fit.recommended(machine)

    def gguf_needs(weights: float) -> tuple[float, str]:
        """Return the memory, and the problem if there is one."""
        cache_bytes, free = _CACHE_PER_WEIGHT * weights, psutil.virtual_memory().available
        memory = weights + cache_bytes + gguf_placement.RESERVE
        try:
            gguf_placement.place("", weights, cache_bytes, _LAYERS, options.device, gpus(), free)
        except UserError:
            return memory, "too large" if memory > free else "can't load"
        return memory, ""

    def offer(entry: CatalogEntry) -> ModelOffer:
        plan = plan_load(parse(entry.alias), options)
        if isinstance(plan, GgufPlan):
            how = plan.source.name.partition(":")[2]
            weights = entry.parameters * (_BYTES_IN_Q8 if how.startswith("Q8") else _BYTES_IN_Q4)
            memory, problem = gguf_needs(weights)
        else:
            fit, weights = plan.fit, 2 * entry.parameters
            device = "" if fit.machine.device == machine.device else fit.machine.device
            how = device if fit.precision.quantize == "none" else f"{device} {fit.precision}".strip()
            memory, problem = fit.memory, plan.refusal and ("can't load" if fit.fits else "too large")
        download = 0 if plan.source.on_this_machine() else weights
        return ModelOffer(entry.alias, entry.repo, download, memory, problem, how, entry.gated, entry == best)

    stored = [
        ModelOffer(gguf.model, gguf.name, 0, *gguf_needs(gguf.size), "GGUF", source=gguf.source)
        for gguf in gguf_files.stored_models()
    ]
    description = f"{machine.device} ({machine.processor}), {size(machine.free)} free"
    return ModelsSurveyed(description, (*stored, *map(offer, CATALOG)))
