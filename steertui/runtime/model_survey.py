"""Find out which models this machine can run."""

from steertui.common.text import size
from steertui.model import hardware, hub, memory_plan
from steertui.model.catalog import CATALOG, CatalogEntry
from steertui.model.setup import LoadOptions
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

    description = f"{machine.device} ({machine.processor}), {size(machine.free)} free"
    return ModelsSurveyed(description, tuple(map(offer, CATALOG)))
