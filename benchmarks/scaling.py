"""Measure the time and peak memory of each reader, at a usual size and at ten times that."""

import json
import tempfile
import time
import tracemalloc
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import openpyxl
import yaml

from steertui.concepts.concept_reader import read_concept
from steertui.evaluate.goal import read_goal
from steertui.evaluate.probes import data
from steertui.sessions import index, reader
from steertui.steering import control_file

_USUAL = 400
"""A usual number of rows. Ten times as many are still within the limit."""
_TEXT = "A model-written sentence of about the usual length, the {}th of its kind."


def _readers(folder: Path, count: int) -> Iterator[tuple[str, Callable[[], object]]]:
    def written(name: str, text: str) -> Path:
        (folder / name).write_text(text)
        return folder / name

    texts = [_TEXT.format(number) for number in range(count)]
    pairs = [{"prompt": text, "positive": f"Yes. {text}", "negative": f"No. {text}"} for text in texts]
    rows = [list(pairs[0]), *(list(pair.values()) for pair in pairs)]
    yield "concept, YAML", partial(read_concept, written("a.yaml", yaml.safe_dump({"name": "a", "pairs": pairs})))
    yield "pairs, TSV", partial(read_concept, written("a.tsv", "\n".join(map("\t".join, rows))))
    book = openpyxl.Workbook()
    for row in rows:
        book.worksheets[0].append(row)
    book.save(folder / "a.xlsx")
    yield "pairs, workbook", partial(read_concept, folder / "a.xlsx")
    goal = {"concept": "joy", "target": 0.5, "tuning": texts[::2], "confirmation": texts[1::2]}
    yield "goal", partial(read_goal, written("goal.yaml", yaml.safe_dump(goal)))
    labelled = (json.dumps({"text": text, "label": at % 2, "group": at // 2}) for at, text in enumerate(texts))
    yield "labelled data", partial(data.read, written("a.jsonl", "\n".join(labelled)))
    faders = json.dumps({f"fader{at}": 1.5 for at in range(count)})
    yield "control file", partial(control_file.parse, folder / "control.json", faders)
    header, start, *rest = index.find("demo").read_text().splitlines()
    turns = (json.dumps(json.loads(start) | {"id": at}) + "\n" + "\n".join(rest) for at in range(count // 20))
    yield "session", partial(reader.read, written("s.jsonl", "\n".join([header, *turns])))


def _cost(read: Callable[[], object]) -> tuple[float, float]:
    times = []
    for _ in range(5):
        began = time.perf_counter()
        read()
        times.append(time.perf_counter() - began)
    tracemalloc.start()
    read()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return min(times), peak


def run(model: str) -> None:
    with tempfile.TemporaryDirectory() as folder:
        usual, large = (
            {name: _cost(read) for name, read in _readers(Path(folder), size)} for size in (_USUAL, 10 * _USUAL)
        )
    for name, (seconds, peak) in large.items():
        growth = f"{seconds / usual[name][0]:.1f} and {peak / usual[name][1]:.1f} times the usual"
        print(f"{name}: {seconds:.2f} s and {peak / 1e6:.0f} MB, which is {growth}")
