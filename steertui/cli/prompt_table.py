"""`steertui generate --prompts` reads a table of prompts, and writes one of replies."""

import time
from collections.abc import Sequence
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from steertui.cli.headless import Progress, print_json
from steertui.common import table_writer
from steertui.common.jobs import run_to_end
from steertui.common.text import counted, printable
from steertui.engine.requests import MessageRequest

if TYPE_CHECKING:
    from steertui.runtime.runtime import Runtime


def read(path: Path, out: Path, columns: str, sample: str | None) -> list[dict[str, str]]:
    """Give each row's prompt, its system prompt if it has one, and its other cells."""
    from steertui.inputs import tables
    from steertui.inputs.headings import parse_columns

    table_writer.check(out, path)
    chosen = parse_columns(columns, ("prompt", "system"))
    table = tables.read_table(path, ("prompt",), ("system",), chosen, "test").sampled(tables.parse_sample(sample, None))
    table.describe("Each is sent as a new chat.", {name: table.rows[0].get(name, "") for name in table.columns})
    kept = [*table.columns, *(heading for heading in table.unused if heading not in ("prompt", "system"))]
    return [{name: row[name] for name in kept if name in row} for row in table.rows]


def write(
    runtime: "Runtime",
    rows: Sequence[dict[str, str]],
    request: MessageRequest,
    out: Path,
    progress: Progress,
    json: bool,
) -> None:
    from steertui.runtime.prompt_table import PromptTable

    table, began = PromptTable(runtime, rows, request), time.monotonic()
    try:
        with closing(table.write(out)) as job:
            run_to_end(job, partial(progress, f"Answering {counted(len(rows), 'prompt')}"))
    except KeyboardInterrupt:
        done = table.records[-1]["number"] if table.records else 0
        progress.say(f"Stopped with {done} of {len(rows):,} prompts done. The same command goes on from there.")
        raise
    progress.clear()
    seconds = round(time.monotonic() - began, 1)
    if json:
        print_json({"table": str(out), "prompts": len(rows), "rows": len(table.records), "seconds": seconds})
    else:
        print(printable(f"Wrote {counted(len(table.records), 'row')} to {out} in {seconds} s."))
