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
    from steertui.inputs.prompt_files import Prompt
    from steertui.runtime.runtime import Runtime


def read(path: Path, out: Path, columns: str, sample: str | None, raw: bool) -> list["Prompt"]:
    from steertui.inputs import prompt_files, tables
    from steertui.inputs.column_choices import read_with_advice
    from steertui.inputs.table_formats import file_source

    table_writer.check(out, path)
    source, most = file_source(path), tables.parse_sample(sample, None)
    table, prompts = read_with_advice(
        lambda chosen: prompt_files.read(source, prompt_files.wanted_columns(chosen, "test", raw), most),
        columns,
        ("prompt", "system"),
    )
    how = "Each is sent as a new chat."
    if any(prompt.history or prompt.turns[1:] for prompt in prompts):
        how = "Each is a chat, whose turns are answered after the ones before them."
    table.describe(how, {"prompt": prompts[0].turns[0], "system": prompts[0].system}, "Copied to the table")
    return prompts


def write(
    runtime: "Runtime",
    prompts: Sequence["Prompt"],
    request: MessageRequest,
    out: Path,
    progress: Progress,
    json: bool,
) -> None:
    from steertui.runtime.prompt_tables.prompt_table import PromptTable

    table, began = PromptTable(runtime, prompts, request), time.monotonic()
    try:
        with closing(table.write(out)) as job:
            run_to_end(job, partial(progress, f"Answering {counted(table.total, 'prompt')}"))
    except KeyboardInterrupt:
        progress.say(
            f"Stopped with {table.done:,} of {table.total:,} prompts done. The same command goes on from there."
        )
        raise
    progress.clear()
    seconds, rows = round(time.monotonic() - began, 1), len(table.records())
    if json:
        print_json({"table": str(out), "prompts": len(prompts), "rows": rows, "seconds": seconds})
    else:
        print(printable(f"Wrote {counted(rows, 'row')} to {out} in {seconds} s."))
