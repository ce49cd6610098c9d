"""Which models this machine can run."""

from steertui.model import hardware, hub
from steertui.model.catalog import CATALOG, Listed
from steertui.model.setup import Choice
from steertui.studio.news import Offer, Surveyed
from steertui.text import size


def survey(choice: Choice) -> Surveyed:
    machine = hardware.inspect(choice.device)
    best = machine.recommended()

    def offer(listed: Listed) -> Offer:
        dtype = machine.dtype_for(listed.parameters, choice.dtype, listed.repo)
        return Offer(
            model=listed.alias,
            name=listed.repo,
            download=0 if hub.cached(listed.repo) else 2 * listed.parameters,
            memory=hardware.memory_needed(listed.parameters, dtype),
            fits=machine.fits(listed.parameters, dtype),
            gated=listed.gated,
            recommended=listed == best,
        )

    return Surveyed(f"{machine.device} ({machine.processor}), {size(machine.free)} free", tuple(map(offer, CATALOG)))
