"""`steertui sweep` measures how a direction moves the probability of an answer, by layer and strength."""

from datetime import datetime
from functools import partial
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from steertui.cli import flags
from steertui.common import files, paths, table_writer
from steertui.common.jobs import run_to_end
from steertui.common.text import printable
from steertui.engine.options import Options, Scope


def sweep(
    name: Annotated[str, flags.A_FADER],
    /,
    *,
    model: flags.Model,
    data: Path,
    layers: str | None = None,
    strengths: Annotated[str, Parameter(allow_leading_hyphen=True)] = "-2,-1,0,1,2",
    out: Path | None = None,
    columns: flags.Columns = "",
    sample: flags.Sample = None,
    scope: Scope | None = None,
    system: Annotated[str, Parameter(show_default=False)] = "",
    json: flags.Json = False,
    reading: flags.PromptFlags = flags.TEMPLATED,
    loading: flags.LoadFlags = flags.AUTO,
) -> None:
    """Measure the probability of the matching answer by layer and strength, beside a random control.

    Args:
        name: A fader, or NAME=PATH for a direction or concept file.
        data: Questions with a positive and a negative answer, in any shape that `directions build` reads.
        layers: Push at each of these by itself: 4,8 or 10-14 or all. By default it is the fader as it stands.
        strengths: The strengths, with commas between.
        out: The table: .csv, .tsv, .json, .jsonl or .parquet. The figure goes beside it. By default both are in your
            data folder.
        scope: Where to push. The default is last: the prompt's last token, and the answer.
        system: The system prompt, for rows that have none.
    """
    from steertui.cli.headless import Progress, ReplyPrinter, print_json
    from steertui.evaluate import sweep as sweeps
    from steertui.evaluate import sweep_report
    from steertui.inputs.table_formats import file_source
    from steertui.inputs.tables import parse_sample
    from steertui.steering.state import Steering

    ((name, path),) = flags.extra_faders([name]).items()
    options = reading.added_to(Options(system, scope or ("generated" if reading.positions else "last")))
    chosen = sweeps.parse_strengths(strengths)
    out = out or paths.home() / "sweeps" / f"{name}-{datetime.now():%Y%m%d-%H%M%S}.csv"
    table_writer.check(out, data)
    pairs = sweeps.read_pairs(file_source(data), columns, parse_sample(sample, sweeps.SAMPLE), options.raw)
    progress = Progress()
    runtime = ReplyPrinter(loading.of(model), Steering(), progress, stream=False).runtime
    runtime.directions.add(name, path)
    runtime.directions.require(name)
    job = sweeps.sweep(runtime.model, *runtime.directions.concept_and_stored(name), pairs, layers, chosen, options)
    result = run_to_end(job, partial(progress, f"Sweeping {name}"))
    progress.clear()
    records, figure = [cell.record() for cell in result.cells], out.with_suffix(".png")
    if json:
        plain = {"plain": result.plain.mean, "plain_loss": result.plain_loss, "answered": result.answered}
        about = {"name": name, "rows": result.rows, "options": options, "setup": runtime.model.setup}
        print_json({"cells": records, **plain, **about, "table": str(out), "figure": str(figure)})
    else:
        print(printable(f"{name}, in {options.where()}. {sweep_report.text(result)}"))
    files.export_keeping(out, table_writer.encode(out, records))
    files.export_keeping(figure, sweep_report.figure(result))
    progress.say(f"Table: {out}\nFigure: {figure}")
