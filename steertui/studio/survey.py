"""Which models this machine can run."""

from steertui.model import fit, hardware, hub
from steertui.model.catalog import CATALOG, Listed
from steertui.model.setup import Choice
from steertui.studio.news import Offer, Surveyed
from steertui.text import size


def survey(choice: Choice) -> Surveyed:
    machine = hardware.inspect(choice.device)
    best = fit.recommended(machine)

    def offer(listed: Listed) -> Offer:
        way = fit.choose(machine, fit.Bulk.guess(listed.parameters, listed.repo), choice)
        return Offer(
            model=listed.alias,
            name=listed.repo,
            download=0 if hub.cached(listed.repo) else 2 * listed.parameters,
            memory=way.memory,
            fits=way.fits,
            quantize=way.precision.quantize,
            gated=listed.gated,
            recommended=listed == best,
        )

    return Surveyed(f"{machine.device} ({machine.processor}), {size(machine.free)} free", tuple(map(offer, CATALOG)))
