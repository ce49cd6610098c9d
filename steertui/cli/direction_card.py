"""`steertui directions show` prints what is stored of a direction, and then what takes the model to find out."""

from dataclasses import asdict, replace
from pathlib import Path
from typing import TYPE_CHECKING

from rich.console import Console

from steertui.cli.headless import Progress, load, print_json
from steertui.common.errors import UserError
from steertui.common.jobs import run_to_end
from steertui.common.text import printable
from steertui.directions import prepare
from steertui.directions.reports import card_text, report
from steertui.directions.reports.card import Card, card
from steertui.directions.storage import listing
from steertui.model.setup import LoadOptions
from steertui.model.sources.gguf_files import GgufSource
from steertui.model.sources.source import parse
from steertui.sessions import tint

if TYPE_CHECKING:
    from steertui.directions.storage.stored_direction import StoredDirection


def show(stored: "StoredDirection", path: Path, options: LoadOptions, text: str, json: bool) -> None:
    if not json:
        plot = f"\n\n{report.plot(stored)}" if stored.curves() else ""
        print(printable(report.overview(stored, path) + plot), end="\n\n", flush=True)
    progress = Progress()
    try:
        shown = _card(stored, path, options, text, progress)
    except UserError as error:  # A direction that is only kept may be for a model that is gone.
        if text or json:
            raise
        progress.say(f"Its tokens and cosines need its model. {error}")
        return
    if json:
        print_json(report.summary(stored, path) | asdict(shown))
        return
    console = Console(highlight=False, soft_wrap=True)
    console.print(card_text.summary(shown))
    if shown.text:
        console.print(card_text.tinted(shown, tint.colour(shown.name)))


def _card(stored: "StoredDirection", path: Path, options: LoadOptions, text: str, progress: Progress) -> Card:
    setup = stored.provenance.setup
    if not (stored.provenance.origin or setup.gguf or isinstance(parse(options.model), GgufSource)):
        options = replace(options, dtype=setup.dtype, quantize=setup.quantize)
    model = load(options, progress)
    prepare.check_model(model, stored, path)
    in_use, _ = listing.stored_directions(options)
    return run_to_end(card(model, stored, in_use.values(), text))
