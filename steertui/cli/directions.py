"""`steertui directions` builds, combines, imports, exports, lists and shows directions."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from cyclopts import App, Parameter

from steertui.cli import flags
from steertui.common import paths
from steertui.common.errors import UserError, explain
from steertui.common.jobs import Job, run_to_end
from steertui.common.text import counted, one_line, printable, signed
from steertui.concepts import concept_files
from steertui.model.setup import LoadOptions
from steertui.model.sources.catalog import short_name
from steertui.steering.direction import checked_name, parse_layers
from steertui.steering.state import Setting, Steering, parse_wanted

if TYPE_CHECKING:
    from steertui.cli.headless import Progress
    from steertui.concepts.concept import Concept
    from steertui.directions.storage.new_concept import Description
    from steertui.directions.storage.stored_direction import StoredDirection
    from steertui.model.model import Model

app = App(name="directions", help="Build, list, show, combine, export and import directions.")


@app.command
def build(
    *,
    model: flags.Model,
    concept: Annotated[str | None, flags.A_CONCEPT] = None,
    name: str | None = None,
    describe: str | None = None,
    opposite: str | None = None,
    negative: Path | None = None,
    columns: flags.Columns = "",
    sample: flags.Sample = None,
    tokens: str | None = None,
    method: str | None = None,
    every: Annotated[bool, Parameter(name="--all", show_default=False)] = False,
    layer: str | None = None,
    rebuild: bool = False,
    skip_calibration: Annotated[bool, Parameter(show_default=False)] = False,
    json: flags.Json = False,
    loading: flags.LoadFlags = flags.AUTO,
) -> None:
    """Build a concept's direction on a model, and calibrate it. With --all, do so for every concept.

    Args:
        concept: A concept's name, its YAML file, or a table of contrast pairs. A file is added to your concepts.
        name: The concept's name. --describe needs one, and otherwise it is that of the concept or its file.
        describe: In place of --concept, one sentence such as "obsessed with lighthouses". The model writes examples.
        opposite: A sentence for the negative pole. Without one, that is an ordinary reply.
        negative: A file of negative texts. --concept is then the file of positive ones.
        tokens: The tokens of each example to read: mean (the default), last or first_different.
        method: mean (the difference of means, and the default), pca, logistic or trained.
        every: Build and calibrate every concept, as before a talk. Run it again to go on where it stopped.
        layer: Use this layer, counted from 0, and find only the range. With several, as in 10-14, it pushes at each.
        rebuild: Start again, without the layer that you pinned or tuned. The earlier direction is kept.
        skip_calibration: Only build it, which is all that a sweep needs. Its layer stays provisional.
    """
    from steertui.cli.headless import Progress, load
    from steertui.concepts.concept_reader import Choices, find_concept
    from steertui.directions.storage import new_concept

    if [concept is not None, describe is not None, every].count(True) != 1:
        raise UserError("Give one of these: a concept with --concept, a sentence with --describe, or --all.")
    if describe is None and opposite is not None:
        raise UserError("--opposite goes with --describe.")
    choices = Choices(name, negative, columns, sample, tokens, method)
    if concept is None and choices != Choices(name=None if every else name):
        raise UserError("--negative, --columns, --sample, --tokens, --method and --name go with --concept.")
    if skip_calibration and (every or rebuild or layer is not None):
        raise UserError("--all, --layer and --rebuild calibrate. Leave them out, or leave out --skip-calibration.")
    if every:
        if layer is not None or rebuild:
            raise UserError("--all takes every concept as it stands. Leave out --layer and --rebuild.")
        _build_all(loading.of(model), json)
        return
    progress = Progress()
    if concept is not None:
        parsed_concept, concept_text = find_concept(concept, choices=choices)
        loaded = load(loading.of(model), progress)
    else:
        if name is None:
            raise UserError("Name the new concept with --name.")
        description = new_concept.described(name, describe or "", opposite or "", again=True)
        loaded = load(loading.of(model), progress)
        parsed_concept, concept_text = _write_examples(loaded, description, progress)

    from steertui.directions import prepare

    job = prepare.build_and_calibrate(loaded, parsed_concept, concept_text, layer, not skip_calibration, rebuild)
    doing = "Building" if skip_calibration else "Building and calibrating"
    _run_and_describe(job, f"{doing} {parsed_concept.name}", progress, json)


def _write_examples(model: "Model", description: "Description", progress: "Progress") -> tuple["Concept", bytes]:
    """Write a described concept's examples, unless an earlier run of the same command has."""
    from steertui.concepts.concept_reader import find_concept
    from steertui.directions.building.describe import describe

    if description.name in concept_files.available():
        return find_concept(description.name)
    concept, text = run_to_end(
        describe(model, description), partial(progress, f"Writing examples of {description.name}")
    )
    progress.say(f"Kept {len(concept.pairs or ())} pairs in {concept_files.available()[concept.name]}")
    return concept, text


def _build_all(load_options: LoadOptions, json: bool) -> None:
    """Build and calibrate every concept, as far as that isn't done. One that fails doesn't keep the rest from it."""
    from steertui.cli.headless import Progress, load, print_json
    from steertui.concepts.concept_reader import read_concept

    progress = Progress()
    loaded = load(load_options, progress)

    from steertui.directions import prepare
    from steertui.directions.reports import report
    from steertui.directions.storage import store

    files = concept_files.available()
    built = []
    failed: dict[str, str] = {}
    for number, (name, path) in enumerate(files.items(), 1):
        doing = f"Building and calibrating {name} ({number} of {len(files)})"
        try:
            concept = read_concept(path, name)[0].model_copy(update={"name": name})
            job = prepare.build_and_calibrate(loaded, concept, path.read_bytes(), None)
            stored = run_to_end(job, partial(progress, doing))
        except Exception as error:  # The next concept may be sound, or small enough for the memory.
            failed[name] = explain(error)
            progress.say(f"{name} failed. {failed[name]}")
        else:
            built.append(report.summary(stored, store.path_of(stored)))
    progress.clear()
    if json:
        print_json({"directions": built, "failed": failed})
    elif built:
        print(printable(report.listing(built)))
    if failed:
        raise UserError(f"{counted(len(failed), 'concept')} failed, as said above: {', '.join(failed)}.")


@app.command(name="import")
def import_(
    file: Path,
    /,
    *,
    model: flags.Model,
    name: str,
    layer: str | None = None,
    concept: flags.ScoredBy = None,
    json: flags.Json = False,
    loading: flags.LoadFlags = flags.AUTO,
) -> None:
    """Put another tool's vector on a fader, and calibrate it. Strength 1 is the vector as given.

    Args:
        file: A GGUF control vector, or a .safetensors, .npy, .npz, .pt, .json or .svec file.
        name: The fader's name.
        layer: Where a lone vector goes, or which of the file's layers to use: 12, 10-14 or 8,12. From 0.
    """
    from steertui.cli.headless import Progress, load
    from steertui.concepts.concept_reader import find_concept
    from steertui.directions.exchange import imports, vector_files
    from steertui.directions.storage.stored_direction import Origin

    name, vectors = imports.unused_name(name), vector_files.read(file)
    progress = Progress()
    scorer = find_concept(concept)[0] if concept else None
    loaded = load(loading.of(model), progress)
    pushes = vectors.pushes_by_layer(loaded.layer_count, loaded.hidden_size, layer)
    if model_warning := vectors.model_warning(short_name(loaded.setup.model), loaded.model_type):
        progress.say(model_warning)
    imported = imports.ImportedVector(name, Origin("import", file.name), pushes, concept=scorer)
    calibrate_and_show(loaded, run_to_end(imports.store_import(loaded, imported)), progress, json)


@app.command
def export(
    name: Annotated[str, flags.A_FADER],
    /,
    *,
    model: flags.Model,
    to: Path,
    strength: str = "recommended",
    loading: flags.LoadFlags = flags.AUTO,
) -> None:
    """Write a direction's push for llama.cpp, repeng or your own code.

    Args:
        name: The direction, or its stored file.
        to: A .gguf, .safetensors, .npy or .pt file.
        strength: The file holds a steady push of this strength. `recommended` runs the model, and takes the highest
            that keeps replies fluent as the other tool will apply it.
    """
    from steertui.directions.exchange import vector_files
    from steertui.directions.storage import store
    from steertui.model.sources import checkpoint, folder

    setting = parse_wanted(strength)
    if setting and setting != Setting(setting.value):
        raise UserError(
            f"An exported push is steady, so it can't be `{setting}`. Leave out --strength, or give a number."
        )
    if setting and not setting.value:
        raise UserError("At --strength 0 there is no push to export.")
    stored, path = _find_stored(name, model, loading)
    if to.exists() and any(map(to.samefile, (path, *store.fader_files(), *store.set_aside_files()))):
        raise UserError(f"{to} is a stored direction itself. Name another file.")
    source, direction = stored.provenance.setup.model, stored.direction()
    found = None if stored.provenance.setup.gguf else checkpoint.TransformersSource(source).on_this_machine()
    vector_files.check_format(direction, to)
    value = setting.value if setting else _check_strength(stored, path, loading.of(model))
    vector_files.export(stored, value, to, folder.model_type(found.base) if found else "unknown")
    layers = ", ".join(map(str, sorted(part.layer for part in direction.parts())))
    provisional = "" if direction.calibrated or stored.provenance.origin else " (provisional)"
    quantize = "none" if stored.provenance.origin else stored.provenance.setup.gguf or stored.provenance.setup.quantize
    name = direction.name if quantize == "none" else f"{direction.name}, as built in {quantize},"
    print(printable(f"Wrote {to}: {name} at strength {signed(value)}, after layer {layers}{provisional}."))
    same = printable(f"--set {direction.name}={value:g} --scope all --loop-guard 1")
    print(f"llama.cpp and repeng steer the prompt too, and have no loop guard. Here that is: {same}")
    if setting:
        print("That strength wasn't checked, and the same number on a fader that eases is a weaker push.")


def _check_strength(stored: "StoredDirection", path: Path, load_options: LoadOptions) -> float:
    from steertui.cli.headless import Progress, load
    from steertui.directions import prepare
    from steertui.directions.exchange.export_strength import checked_strength
    from steertui.evaluate import runs

    progress = Progress()
    try:
        loaded = load(load_options, progress)
        prepare.check_model(loaded, stored, path)
    except UserError as error:
        raise UserError(f"{error}\nTo export it without its model, give --strength a number.") from None
    name = checked_name(stored.provenance.name)
    with runs.opened(run_path := runs.path_for(loaded.setup, name)) as run:
        job = checked_strength(loaded, stored.concept(), stored.direction(), runs.cache_of(run_path, run))
        checked = run_to_end(job, partial(progress, f"Checking {name} as the other tool will apply it"))
    prompt, reply = checked.example
    progress.say(
        f"At {signed(checked.strength)}, {checked.fluent} of {checked.prompts} replies read well to their end, and "
        f"{checked.fluent_plain} with no push. For example:\n> {one_line(prompt)}\n{reply}"
    )
    return checked.strength


def calibrate_and_show(model: "Model", stored: "StoredDirection", progress: "Progress", json: bool) -> None:
    from steertui.directions import prepare

    job = prepare.calibrate_and_store(model, stored.concept(), stored)
    _run_and_describe(job, f"Calibrating {stored.provenance.name}", progress, json)


def _run_and_describe(job: Job["StoredDirection"], doing: str, progress: "Progress", json: bool) -> None:
    from steertui.cli.headless import print_json
    from steertui.directions.reports import report
    from steertui.directions.storage import store

    stored = run_to_end(job, partial(progress, doing))
    progress.clear()
    if json:
        print_json(report.summary(stored, store.path_of(stored)))
    else:
        print(printable(report.overview(stored, store.path_of(stored))))


@app.command(name="list")
def list_(*, model: flags.AnyModel = None, json: flags.Json = False, loading: flags.LoadFlags = flags.AUTO) -> None:
    """List the directions that are built, and the concepts that are not."""
    from steertui.cli.headless import print_json
    from steertui.directions.reports import report
    from steertui.directions.storage import listing

    in_use, kept = listing.stored_directions(loading.of(model or ""))
    built = [report.summary(stored, path) for path, stored in in_use.items()]
    aside = [report.summary(stored, path) for path, stored in kept.items()]
    not_built = [name for name in concept_files.available() if name not in {entry["name"] for entry in built}]
    if json:
        print_json({"directions": built, "not_built": not_built, "kept": aside})
        return
    if built:
        print(printable(report.listing(built)))
    if aside:
        print("\nKept, but on no fader. `show` and `export` take such a file, and so does --direction NAME=FILE:")
        print(printable(report.listing(aside, with_paths=True)), end="\n\n")
    if not_built:
        print(f"Not built yet: {', '.join(not_built)}")


@app.command
def show(
    name: Annotated[str, flags.A_FADER],
    /,
    *,
    model: flags.Model,
    text: Annotated[str, Parameter(show_default=False)] = "",
    json: flags.Json = False,
    loading: flags.LoadFlags = flags.AUTO,
) -> None:
    """Show a direction's origin and verdict, its curves by layer, its tokens, and its cosines with other faders.

    Args:
        name: The direction, or its stored file.
        text: A text to tint by how far each token lies along the direction.
    """
    from steertui.cli import direction_card

    direction_card.show(*_find_stored(name, model, loading), loading.of(model), text, json)


@app.command
def combine(
    new: str,
    expression: Annotated[str, Parameter(allow_leading_hyphen=True)],
    /,
    *,
    model: flags.Model,
    without: Annotated[Sequence[str], Parameter(show_default=False), flags.A_FADER] = (),
    layer: str | None = None,
    concept: flags.ScoredBy = None,
    json: flags.Json = False,
    loading: flags.LoadFlags = flags.AUTO,
) -> None:
    """Put a sum or a difference of directions on a new fader, and calibrate it. Strength 1 is the sum as written.

    Args:
        new: The new fader's name.
        expression: Such as 'joy + 0.5*pirate - formal'.
        without: A direction to project out of the result. Repeatable.
        layer: Take every direction at this layer, or at these. By default each pushes where its own fader does.
    """
    from steertui.cli.headless import Progress, ReplyPrinter
    from steertui.concepts.concept_reader import find_concept
    from steertui.directions.exchange import combine as combining
    from steertui.directions.exchange import imports
    from steertui.directions.storage.stored_direction import Origin

    new, terms = imports.unused_name(new), combining.parse(expression, concept_files.fader_names())
    removed, scorer = list(flags.extra_faders(without)), find_concept(concept)[0] if concept else None
    progress = Progress()
    printer = ReplyPrinter(loading.of(model), Steering(), progress, stream=False)
    loaded, names = printer.runtime.model, [*(name for _, name in terms), *removed]
    layers = None if layer is None else parse_layers(layer, loaded.layer_count)
    printer.prepare(names)
    stored = {name: printer.runtime.directions.concept_and_stored(name)[1] for name in names}
    source = one_line(expression) + (f", without {', '.join(removed)}" if removed else "")
    pushes = combining.combined(terms, removed, stored, layers)
    imported = imports.ImportedVector(new, Origin("combination", source), pushes, source, concept=scorer)
    calibrate_and_show(loaded, run_to_end(imports.store_import(loaded, imported)), progress, json)


def _find_stored(typed: str, model: str, loading: flags.LoadFlags) -> tuple["StoredDirection", Path]:
    """Find the direction that a fader of this name has on the model as it is now, or the one in a stored file."""
    from steertui.directions.storage import listing, store

    if typed.lower().endswith(".safetensors"):
        return store.read(paths.from_user(typed)), paths.from_user(typed)
    return listing.on_fader(typed.lower(), loading.of(model))
