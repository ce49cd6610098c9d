"""Find out which models this machine can run."""

import psutil

from steertui.common.text import size
from steertui.model.backends.llama import placement
from steertui.model.planning import hardware, memory_plan
from steertui.model.setup import LoadOptions
from steertui.model.sources import gguf_files, hub
from steertui.model.sources.catalog import CATALOG, CatalogEntry
from steertui.runtime.service_events import ModelOffer, ModelsSurveyed


def survey(load_options: LoadOptions) -> ModelsSurveyed:
    machine = hardware.inspect(load_options.device)
    best = memory_plan.recommended(machine)

    def offer(entry: CatalogEntry) -> ModelOffer:
        plan = memory_plan.choose(machine, memory_plan.ModelSize.guess(entry.parameters, entry.repo), load_options)
        return ModelOffer(
            model=entry.alias,
            name=entry.repo,
            download=0 if hub.cached(entry.repo) else 2 * entry.parameters,
            memory=plan.memory,
            fits=plan.fits,
            quantize=plan.precision.quantize,
            gated=entry.gated,
            recommended=entry == best,
        )

    def offer_stored(stored: gguf_files.StoredModel) -> ModelOffer:
        memory = placement.memory_for(stored.size)
        fits = memory < psutil.virtual_memory().available + (machine.free if machine.device == "cuda" else 0)
        return ModelOffer(stored.model, stored.name, 0, memory, fits, "none", False, False, stored.source)

    description = f"{machine.device} ({machine.processor}), {size(machine.free)} free"
    return ModelsSurveyed(description, (*map(offer_stored, gguf_files.stored_models()), *map(offer, CATALOG)))
