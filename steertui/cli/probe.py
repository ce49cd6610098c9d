"""`steertui probe` fits a linear probe on labelled data, and reports on it."""

import re
from collections.abc import Sequence
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import Annotated, Literal

from cyclopts import Parameter

from steertui.cli import flags
from steertui.common import paths
from steertui.common.errors import UserError
from steertui.common.jobs import run_to_end
from steertui.common.text import counted, printable


def probe(
    data: Path,
    /,
    *,
    model: flags.Model,
    test_on: Path | None = None,
    keywords: Annotated[Sequence[str], Parameter(show_default=False)] = (),
    positive: str | None = None,
    columns: flags.Columns = "",
    sample: flags.Sample = None,
    tokens: Literal["mean", "last"] = "mean",
    save: str | None = None,
    report: Path | None = None,
    json: flags.Json = False,
    loading: flags.LoadFlags = flags.AUTO,
) -> None:
    """Fit a linear probe at each layer on labelled texts or chats, and test it against the words alone.

    Args:
        data: A table with `label`, and `text`, or `prompt` and `reply`, or `messages`. Perhaps `group`.
        test_on: A second table, in which wording and label come apart.
        keywords: Words for a keyword rule to count, with commas between. `*` stands for any letters.
        positive: The label that counts as positive.
        columns: Which column is which, as in text=claim,label=verdict.
        tokens: Read the mean over a text's or reply's tokens, or its last token.
        save: Put the probe on a fader of this name. At 0, that is a live meter.
        report: The folder for the report and its figure. By default it is in your data folder.
    """
    from steertui.cli.headless import Progress, load, print_json
    from steertui.evaluate.probes import data as labelled
    from steertui.inputs.tables import parse_sample

    progress = Progress()
    most = parse_sample(sample, labelled.SAMPLE)
    dataset = labelled.read(data, positive, columns, most)
    test_set, shared = labelled.read_other(test_on, dataset, columns, most) if test_on else (None, 0)
    if shared:
        progress.say(f"Left out of {test_on}: {counted(shared, 'example')} that {data} has too.")
    words = [word.strip() for argument in keywords for word in argument.split(",") if word.strip()]

    from steertui.directions.exchange import imports
    from steertui.directions.storage.stored_direction import Origin
    from steertui.evaluate.probes import fit
    from steertui.evaluate.probes.report import Report, check_folder

    name = None if save is None else imports.unused_name(save)
    stem = re.sub(r"[^\w.-]", "_", data.stem)[:60]
    folder = report or paths.home() / "probes" / f"{stem}-{datetime.now():%Y%m%d-%H%M%S-%f}"
    check_folder(folder)
    loaded = load(loading.of(model), progress)
    fitted = run_to_end(fit.probe(loaded, dataset, test_set, words, tokens), partial(progress, "Probing"))
    progress.clear()
    result = Report(fitted, dataset, test_set, loaded.setup, {"tokens": tokens, "keywords": words})
    report_path = result.write(folder)
    if json:
        print_json(result.as_data() | {"report": str(report_path)})
    else:
        print(printable(f"{result.text()}\n\nReport: {report_path}"))
    if name:
        if not fitted.push.any():
            raise UserError("The two labels look the same to this probe, so there is nothing to put on a fader.")
        high = [example.reply or example.prompt for example in fitted.trained_on if example.positive]
        low = [example.reply or example.prompt for example in fitted.trained_on if not example.positive]
        imported = imports.ImportedVector(
            name,
            Origin("probe", f"a probe fitted on {data.name}"),
            {fitted.layer: fitted.push},
            poles=dataset.labels,
            midpoints={fitted.layer: fitted.boundary},
            sides=(high, low) if set(high) != set(low) else ((), ()),
        )
        run_to_end(imports.store_import(loaded, imported))
        label = dataset.labels[1]
        progress.say(f"{name} is a fader on this model now. Its meter is above 0 where the probe says {label!r}.")
