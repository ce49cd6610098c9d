"""`steertui directions`"""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

from cyclopts import App

from steertui.cli import flags
from steertui.directions import concepts
from steertui.errors import UserError, unknown
from steertui.model.catalog import resolve
from steertui.text import printable

if TYPE_CHECKING:
    from steertui.directions.record import Record

app = App(name="directions", help="Build, list and show directions.")


@app.command
def build(
    *,
    model: flags.Model,
    concept: str,
    layer: int | None = None,
    json: flags.Json = False,
    loading: flags.Loading = flags.AUTO,
) -> None:
    """Build a concept's direction on a model, and calibrate it.

    Args:
        concept: A concept's name, its YAML file, or a table of contrast pairs. A file is added to your concepts.
        layer: Use this layer, counted from 0, and find only the range.
    """
    from steertui.cli.headless import Progress, load, print_json
    from steertui.directions import report
    from steertui.directions.source import find_concept
    from steertui.work import finish

    (wanted, text), progress = find_concept(concept), Progress()
    loaded = load(loading.of(model), progress)
    if layer is not None and not 0 <= layer < len(loaded.layers):
        raise UserError(f"--layer {layer}: this model has layers 0 to {len(loaded.layers) - 1}.")

    from steertui.directions import prepare, store

    record = prepare.cached(loaded, wanted) or finish(
        prepare.built(loaded, wanted), lambda share: progress(f"Building {wanted.name}", share)
    )
    concepts.keep(wanted.name, text)
    found = record.calibration
    if not found or (record.provenance.pinned if layer is None else found.layer != layer):
        job = prepare.calibrated(loaded, wanted, record, layer)
        record = finish(job, lambda share: progress(f"Calibrating {wanted.name}", share))
    progress.clear()
    where = store.path_for(loaded.setup, wanted.name)
    if json:
        print_json(report.summary(record, where))
    else:
        print(printable(report.overview(record, where)))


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
def show(name: str, /, *, model: flags.Model, loading: flags.Loading = flags.AUTO) -> None:
    """Show a direction's provenance, its verdict, and a plot by layer.

    Args:
        name: The direction.
    """
    from steertui.directions import report

    name, built = name.lower(), stored(model, loading)
    matching = [(record, Path(summary["path"])) for summary, record in built if summary["name"] == name]
    if not matching and name in concepts.available():
        raise UserError(f"{name} isn't built yet. Run: steertui directions build --model {model} --concept {name}")
    if not matching:
        raise unknown("direction", name, {*concepts.available(), *(summary["name"] for summary, _ in built)})
    record, path = max(matching, key=lambda it: it[0].provenance.built)
    print(printable(f"{report.overview(record, path)}\n\n{report.plot(record)}"))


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
        if alike and (not model or setup.model == resolve(model)):
            found.append((report.summary(record, path), record))
    return found
