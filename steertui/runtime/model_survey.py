"""Which models this machine can run."""

from steertui.common.text import size
from steertui.model import hardware, hub, memory_plan
from steertui.model.catalog import CATALOG, CatalogEntry
from steertui.model.setup import LoadOptions
from steertui.runtime.service_events import ModelOffer, ModelsSurveyed


def survey(load_options: LoadOptions) -> ModelsSurveyed:
    machine = hardware.inspect(load_options.device)
    best = memory_plan.recommended(machine)

    def offer(listed: CatalogEntry) -> ModelOffer:
        way = memory_plan.choose(machine, memory_plan.ModelSize.guess(listed.parameters, listed.repo), load_options)
        return ModelOffer(
            model=listed.alias,
            name=listed.repo,
            download=0 if hub.cached(listed.repo) else 2 * listed.parameters,
            memory=way.memory,
            fits=way.fits,
            quantize=way.precision.quantize,
            gated=listed.gated,
            recommended=listed == best,
        )

    return ModelsSurveyed(
        f"{machine.device} ({machine.processor}), {size(machine.free)} free", tuple(map(offer, CATALOG))
    )
