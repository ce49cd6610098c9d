"""`steertui doctor` describes the machine and what steertui has stored on it, or tests the promises there."""

from collections import Counter
from typing import Annotated

from cyclopts import Parameter

from steertui import __version__
from steertui.cli import flags
from steertui.common import paths
from steertui.common.errors import UserError
from steertui.common.text import printable, size
from steertui.model.setup import LoadOptions, Precision


def doctor(
    *,
    test: Annotated[bool, Parameter(show_default=False)] = False,
    model: flags.AnyModel = None,
    json: flags.Json = False,
    loading: flags.LoadFlags = flags.AUTO,
) -> int:
    """Show the device, memory, cached models, directions, and whether a hub token is set.

    Args:
        test: Check steertui's promises on this device, and print a result for a bug report. It uses the model tiny
            unless --model names another, and changes nothing in your data folder.
    """
    if test:
        return _test(loading.of("tiny" if model is None else model), json)
    if model is not None or loading != flags.AUTO:
        raise UserError("--model and the flags for loading it go with --test.")
    _describe(json)
    return 0


def _test(load_options: LoadOptions, json: bool) -> int:
    from steertui.cli.headless import Progress, print_json
    from steertui.runtime.self_test.run import run_self_test

    progress = Progress()
    try:
        report = run_self_test(load_options, progress)
    finally:
        progress.clear()
    if json:
        print_json(report)
    else:
        print(report.text())
    return 0 if report.passed else 1


def _describe(json: bool) -> None:
    from importlib.metadata import version

    from steertui.cli.headless import print_json
    from steertui.concepts import concept_files
    from steertui.directions.reports import report
    from steertui.directions.storage.listing import stored_directions
    from steertui.model.backends.llama import installation
    from steertui.model.planning import hardware, memory_fit
    from steertui.model.sources import gguf_files, hub

    machine = hardware.inspect()
    recommended = memory_fit.recommended(machine).alias
    versions = {"steertui": __version__} | {name: version(name) for name in ("torch", "transformers", "textual")}
    models = {repo: length for repo, length in hub.cached_repos().items() if hub.cached(repo)}
    ggufs = {stored.model: stored.size for stored in gguf_files.stored_models()}
    llama = "not installed (only GGUF models need it)"
    if installation.is_installed():
        where = "with a GPU" if installation.reaches_a_gpu() else "on the CPU"
        llama = f"llama-cpp-python {version('llama-cpp-python')}, {where}"
    directions = [report.summary(stored, path) for path, stored in stored_directions(LoadOptions(""))[0].items()]
    if json:
        facts = {
            "versions": versions,
            "device": machine.device,
            "processor": machine.processor,
            "threads": machine.threads,
            "memory": {"free": machine.free, "total": machine.total},
            "recommended": recommended,
            "token_set": hub.has_token(),
            "home": str(paths.home()),
            "cached_models": models,
            "llama_cpp": llama,
            "gguf_models": ggufs,
            "concepts": list(concept_files.available()),
            "directions": directions,
        }
        print_json(facts)
        return
    built = Counter(
        f"{entry['model']} ({Precision(entry['dtype'], entry['quantize'], entry['gguf'])})" for entry in directions
    )
    rows = {
        "versions": [", ".join(f"{name} {number}" for name, number in versions.items())],
        "device": [f"{machine.device} ({machine.processor}, {machine.threads} threads)"],
        "memory": [f"{size(machine.free)} free of {size(machine.total)}"],
        "recommended": [f"steertui --model {recommended}"],
        "hub token": ["set" if hub.has_token() else "not set (only gated models need HF_TOKEN)"],
        "data folder": [str(paths.home())],
        "cached models": [f"{repo} ({size(length)})" for repo, length in models.items()],
        "llama.cpp": [llama],
        "GGUF models": [f"{name} ({size(length)})" for name, length in ggufs.items()],
        "concepts": [", ".join(concept_files.available())],
        "directions": [f"{count} for {model}" for model, count in built.items()],
    }
    for label, lines in rows.items():
        print(printable(f"{label:<15}" + f"\n{'':<15}".join(lines or ["none yet"])))
