"""`steertui doctor`"""

from collections import Counter

from steertui import __version__, paths
from steertui.cli import flags
from steertui.model.setup import Precision
from steertui.text import printable, size


def doctor(*, json: flags.Json = False) -> None:
    """Show the device, memory, cached models, directions, and whether a hub token is set."""
    from importlib.metadata import version

    from steertui.cli.directions import stored
    from steertui.cli.headless import print_json
    from steertui.directions import concepts, report
    from steertui.model import fit, hardware, hub

    machine = hardware.inspect()
    versions = {"steertui": __version__} | {name: version(name) for name in ("torch", "transformers", "textual")}
    models, directions = hub.cached_models(), [report.summary(record, path) for path, record in stored(None)[0].items()]
    if json:
        print_json(
            {
                "versions": versions,
                "device": machine.device,
                "processor": machine.processor,
                "threads": machine.threads,
                "memory": {"free": machine.free, "total": machine.total},
                "recommended": fit.recommended(machine).alias,
                "token_set": hub.has_token(),
                "home": str(paths.home()),
                "cached_models": models,
                "concepts": list(concepts.available()),
                "directions": directions,
            }
        )
        return
    built = Counter(f"{it['model']} ({Precision(it['dtype'], it['quantize'])})" for it in directions)
    rows = {
        "versions": [", ".join(f"{name} {number}" for name, number in versions.items())],
        "device": [f"{machine.device} ({machine.processor}, {machine.threads} threads)"],
        "memory": [f"{size(machine.free)} free of {size(machine.total)}"],
        "recommended": [f"steertui --model {fit.recommended(machine).alias}"],
        "hub token": ["set" if hub.has_token() else "not set (only gated models need HF_TOKEN)"],
        "data folder": [str(paths.home())],
        "cached models": [f"{repo} ({size(length)})" for repo, length in models.items()],
        "concepts": [", ".join(concepts.available())],
        "directions": [f"{count} for {model}" for model, count in built.items()],
    }
    for label, lines in rows.items():
        print(printable(f"{label:<15}" + f"\n{'':<15}".join(lines or ["none yet"])))
