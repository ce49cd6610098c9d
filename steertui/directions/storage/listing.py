"""Tell which stored directions a model's faders would have now, without loading its weights."""

from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import TypeAlias

from steertui.common import notices
from steertui.common.errors import UserError, unknown
from steertui.concepts import concept_files
from steertui.concepts.concept import Concept
from steertui.directions.storage import store
from steertui.directions.storage.stored_direction import StoredDirection
from steertui.inputs.yaml_file import read_yaml
from steertui.model.planning.plan import TorchPlan, plan_load
from steertui.model.setup import LoadOptions
from steertui.model.sources import revision
from steertui.model.sources.catalog import entry_of
from steertui.model.sources.gguf_files import GgufSource
from steertui.model.sources.source import Source, parse

ByPath: TypeAlias = dict[Path, StoredDirection]


def stored_directions(options: LoadOptions) -> tuple[ByPath, ByPath]:
    """List the directions of a model, or of all if none is named: those on its faders, and those that are only kept."""
    on_faders = store.fader_files()
    everything: ByPath = {}
    for path in (*on_faders, *store.set_aside_files()):
        try:
            everything[path] = store.read(path)
        except UserError as error:
            if path in on_faders:
                notices.show(str(error))
    source = _loaded_source(options, everything.values()) if options.model else None
    name = source.name if source else None
    current, template = _revision_and_template(source) if source else (None, None)
    in_use: ByPath = {}
    kept: ByPath = {}
    for path, stored in everything.items():
        setup, imported = stored.provenance.setup, stored.provenance.origin
        same_precision = options.dtype in ("auto", setup.dtype) and options.quantize in ("auto", setup.quantize)
        same_model = name in (None, setup.model) or setup.revision == current
        if same_model and (same_precision or imported or setup.gguf):
            still_holds = imported or (template in (None, setup.template) and _concept_is_unchanged(stored))
            group = in_use if path in on_faders and current in (None, setup.revision) and still_holds else kept
            group[path] = stored
    # A template's digest gets a suffix where a release changes its prompts. That retires what was built before.
    built = {path: stored.provenance.setup.template for path, stored in in_use.items() if not stored.provenance.origin}
    for path, digest in built.items():
        if name and any(other.startswith(f"{digest}+") for other in built.values()):
            kept[path] = in_use.pop(path)
    return in_use, kept


def on_fader(name: str, options: LoadOptions) -> tuple[StoredDirection, Path]:
    """Find the direction that a fader has on the model as it is now, in the precision that the model would get."""
    in_use, kept = stored_directions(options)
    candidates = {path: stored for path, stored in in_use.items() if stored.provenance.name == name}
    if len(candidates) > 1 and isinstance(plan := plan_load(parse(options.model), options), TorchPlan):
        planned = {path: it for path, it in candidates.items() if it.provenance.setup.precision == plan.fit.precision}
        candidates = planned or candidates
    if candidates:
        best = max(candidates, key=lambda path: _rank(candidates[path]))
        return candidates[best], best
    problem = str(unknown("direction", name, {*concept_files.available(), *(path.stem for path in in_use)}))
    if name in concept_files.available():
        problem = f"{name} isn't built yet. Run: steertui directions build --model {options.model} --concept {name}"
    if older := [path for path, stored in kept.items() if stored.provenance.name == name]:
        problem += f"\nOne of that name, from an earlier state of the model or from another concept, is in {older[-1]}"
    raise UserError(problem)


def _rank(stored: StoredDirection) -> tuple[bool, bool, bool, float]:
    exact = stored.provenance.setup.quantize == "none"
    return exact, stored.has_user_choices, stored.calibration is not None, stored.provenance.built.timestamp()


def _concept_is_unchanged(stored: StoredDirection) -> bool:
    name = stored.provenance.name
    if path := concept_files.available().get(name):
        with suppress(UserError):
            return read_yaml(path, Concept).model_copy(update={"name": name}).digest() == stored.provenance.digest
    return True


def _loaded_source(options: LoadOptions, directions: Iterable[StoredDirection]) -> Source:
    """Planning imports PyTorch, so it is done only if the publisher's GGUF has directions, and may be what runs."""
    source = parse(options.model)
    entry = entry_of(source.name)
    if entry and any(stored.provenance.setup.model.startswith(f"{entry.gguf}:") for stored in directions):
        return plan_load(source, options).source
    return source


def _revision_and_template(source: Source) -> tuple[str | None, str | None]:
    """Find what loading this model would get, as far as it is on this machine. A hub revision fixes the template."""
    if isinstance(source, GgufSource):  # The file holds the template too.
        parts = source.on_this_machine()
        return revision.of_gguf(parts) if parts and all(map(Path.is_file, parts)) else None, None
    if not (checkpoint := source.on_this_machine()):
        return None, None
    if not source.is_folder:
        return checkpoint.revision(store.revisions), None
    from steertui.model.chat.chat_format import ChatFormat
    from steertui.model.loading.load_torch import tokenizer_of

    return checkpoint.revision(store.revisions), ChatFormat(tokenizer_of(source.name, checkpoint.tokenizer)).digest
