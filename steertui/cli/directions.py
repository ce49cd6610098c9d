"""`steertui directions`"""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from cyclopts import App

from steertui.cli import flags
from steertui.directions import concepts
from steertui.engine.state import parse_strength
from steertui.errors import UserError, unknown
from steertui.model.catalog import resolve, short
from steertui.text import printable, signed
from steertui.work import finish

if TYPE_CHECKING:
    from steertui.cli.headless import Progress
    from steertui.directions.record import Record
    from steertui.model.load import Model

app = App(name="directions", help="Build, list, show, export and import directions.")


@app.command
def build(
    *,
    model: flags.Model,
    concept: Annotated[str, flags.A_CONCEPT],
    layer: str | None = None,
    json: flags.Json = False,
    loading: flags.Loading = flags.AUTO,
) -> None:
    """Build a concept's direction on a model, and calibrate it.

    Args:
        concept: A concept's name, its YAML file, or a table of contrast pairs. A file is added to your concepts.
        layer: Use this layer, counted from 0, and find only the range. With several, as in 10-14, it pushes at each.
    """
    from steertui.cli.headless import Progress, load
    from steertui.directions.source import find_concept

    (wanted, text), progress = find_concept(concept), Progress()
    loaded = load(loading.of(model), progress)

    from steertui.directions import prepare

    job = prepare.whole(loaded, wanted, text, layer)
    _describe(finish(job, lambda share: progress(f"Building and calibrating {wanted.name}", share)), progress, json)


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
    loading: flags.Loading = flags.AUTO,
) -> None:
    """Put another tool's vector on a fader, and calibrate it. Strength 1 is the vector as given.

    Args:
        file: A GGUF control vector, or a .safetensors, .npy or .pt file.
        name: The fader's name.
        layer: Where a lone vector goes, or which of the file's layers to use: 12, 10-14 or 8,12. From 0.
    """
    from steertui.cli.headless import Progress, load
    from steertui.directions import bring
    from steertui.directions.exchange import Vectors
    from steertui.directions.record import Origin
    from steertui.directions.source import find_concept

    name, vectors, progress = bring.free_name(name), Vectors(file), Progress()
    scorer = find_concept(concept)[0] if concept else None
    loaded = load(loading.of(model), progress)
    pushes = vectors.placed(len(loaded.layers), loaded.width, layer)
    if doubt := vectors.doubt(short(loaded.setup.model), loaded.model_type):
        progress.say(doubt)
    brought = bring.Brought(name, Origin("import", file.name), pushes, concept=scorer)
    calibrate_and_show(loaded, finish(bring.keep(loaded, brought)), progress, json)


@app.command
def export(
    name: Annotated[str, flags.A_FADER],
    /,
    *,
    model: flags.Model,
    to: Path,
    strength: float = 1.0,
    loading: flags.Loading = flags.AUTO,
) -> None:
    """Write a direction's push for llama.cpp, repeng or your own code.

    Args:
        name: The direction.
        to: A .gguf, .safetensors, .npy or .pt file.
        strength: The file holds the push at this strength.
    """
    from steertui.directions import exchange
    from steertui.model import folder, hub

    if not (strength := parse_strength(str(strength))):
        raise UserError("At --strength 0 there is no push to export.")
    record, path = _newest(name, model, loading)
    if to.exists() and to.samefile(path):
        raise UserError(f"{to} is the stored direction itself. Name another file.")
    source, direction = record.provenance.setup.model, record.direction()
    where = Path(source) if Path(source).is_dir() else hub.cached(source)
    exchange.export(record, strength, to, folder.model_type(where) if where else "unknown")
    layers = ", ".join(str(it) for it in sorted(part.layer for part in direction.parts()))
    provisional = " (provisional)" * (not direction.calibrated and not record.provenance.origin)
    print(printable(f"Wrote {to}: {direction.name} at strength {signed(strength)}, after layer {layers}{provisional}."))
    print("llama.cpp and repeng steer the prompt too, as --scope all does. By default steertui steers only the reply.")


def calibrate_and_show(model: "Model", record: "Record", progress: "Progress", json: bool) -> None:
    from steertui.directions import prepare

    job, name = prepare.calibrated(model, prepare.concept_of(record), record), record.provenance.name
    _describe(finish(job, lambda share: progress(f"Calibrating {name}", share)), progress, json)


def _describe(record: "Record", progress: "Progress", json: bool) -> None:
    from steertui.cli.headless import print_json
    from steertui.directions import report, store

    progress.clear()
    if json:
        print_json(report.summary(record, store.path_of(record)))
    else:
        print(printable(report.overview(record, store.path_of(record))))


@app.command(name="list")
def list_(
    *,
    model: flags.AnyModel = None,
    json: flags.Json = False,
    loading: flags.Loading = flags.AUTO,
) -> None:
    """List the directions that are built, and the concepts that are not."""
    from steertui.cli.headless import print_json
    from steertui.directions import report

    built = [summary for summary, _ in stored(model, loading)]
    waiting = [name for name in concepts.available() if name not in {it["name"] for it in built}]
    if json:
        print_json({"directions": built, "not_built": waiting})
        return
    if built:
        print(printable(report.listing(built)))
    if waiting:
        print(f"Not built yet: {', '.join(waiting)}")


@app.command
def show(name: Annotated[str, flags.A_FADER], /, *, model: flags.Model, loading: flags.Loading = flags.AUTO) -> None:
    """Show a direction's provenance, its verdict, and a plot by layer.

    Args:
        name: The direction.
    """
    from steertui.directions import report

    record, path = _newest(name, model, loading)
    print(printable(report.overview(record, path) + ("" if record.provenance.origin else f"\n\n{report.plot(record)}")))


def _newest(name: str, model: str, loading: flags.Loading) -> tuple["Record", Path]:
    name, built = name.lower(), stored(model, loading)
    matching = [(record, Path(summary["path"])) for summary, record in built if summary["name"] == name]
    if not matching and name in concepts.available():
        raise UserError(f"{name} isn't built yet. Run: steertui directions build --model {model} --concept {name}")
    if not matching:
        raise unknown("direction", name, {*concepts.available(), *(summary["name"] for summary, _ in built)})
    return max(matching, key=lambda it: (it[0].calibration is not None, it[0].provenance.built))


def stored(model: str | None, loading: flags.Loading = flags.AUTO) -> list[tuple[dict[str, Any], "Record"]]:
    """The stored directions of one model or of all, each with its summary."""
    from steertui.directions import report, store

    found = []
    for path in store.stored():
        try:
            record = store.read(path)
        except UserError as error:
            print(printable(str(error)), file=sys.stderr)
            continue
        setup = record.provenance.setup
        alike = loading.dtype in ("auto", setup.dtype) and loading.quantize in ("auto", setup.quantize)
        if (alike or record.provenance.origin) and (not model or setup.model == resolve(model)):
            found.append((report.summary(record, path), record))
    return found
