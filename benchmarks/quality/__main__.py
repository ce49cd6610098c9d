"""Measure the share of good replies for each concept, or with --sentences, for faders made from one sentence."""

import argparse
import json
import os
import tempfile
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from benchmarks.quality import material, released, sentences
from benchmarks.quality.lanes import Judged, Lanes
from steertui.common.errors import UserError
from steertui.common.jobs import run_to_end
from steertui.concepts.concept_reader import find_concept
from steertui.directions import prepare
from steertui.directions.building.describe import describe
from steertui.directions.reports import report
from steertui.directions.storage import new_concept
from steertui.model.model import Model
from steertui.model.setup import LoadOptions
from steertui.runtime.steerable_model import load_model

_QUICK_CONCEPTS, _QUICK_PROMPTS = ("pirate", "golden_gate", "dogs"), 8


def measure_concepts(model: Model, names: Sequence[str], quick: bool, work: Path) -> None:
    columns = ["steered", "control", "asked", *([] if quick else [released.COMMIT, "readable at range ends"])]
    print(f"| concept | layer | setting | verdict | {' | '.join(columns)} |\n|{'---|' * (4 + len(columns))}")
    passed: Counter[str] = Counter()
    tried: Counter[str] = Counter()
    prompts = material.PROMPTS[:_QUICK_PROMPTS] if quick else material.PROMPTS
    for name in names:
        sentence = (material.DEVELOPMENT | material.HELD_OUT)[name]
        try:
            job = describe(model, new_concept.described(name, sentence)) if sentence else None
            concept, text = run_to_end(job) if job else find_concept(name)
        except UserError as error:
            print(f"| {name} | | | {error} |", flush=True)
            tried["steered"] += len(prompts)
            continue
        stored = run_to_end(prepare.build_and_calibrate(model, concept, text, None))
        lanes = Lanes(model, concept, stored, prompts)
        judged = [*lanes.steered_and_control(), lanes.asked()]
        if not quick:
            judged += [lanes.as_released(released.direction(concept, load_options, work)), lanes.range_ends()]
        direction = stored.direction()
        cells = [name, str(direction.layer), str(report.recommended_text(direction)), direction.verdict]
        for column, replies in zip(columns, judged, strict=True):
            count = sum(one.judgement.readable if "readable" in column else one.judgement.good for one in replies)
            passed[column] += count
            tried[column] += len(replies)
            cells.append(f"{count} of {len(replies)}")
            _keep_replies(name, column, replies)
        print(f"| {' | '.join(cells)} |", flush=True)
    print(f"| all | | | | {' | '.join(f'{passed[column] / max(1, tried[column]):.0%}' for column in columns)} |")


def _keep_replies(name: str, lane: str, replies: Sequence[Judged]) -> None:
    for judged in replies:
        judgement = judged.judgement
        labels = {"trait": judgement.shows, "answers": judgement.answers, "readable": judgement.readable}
        _keep({"concept": name, "lane": lane, "prompt": judged.prompt, "reply": judged.reply.text, **labels})


def _keep(line: dict[str, object]) -> None:
    if arguments.replies:
        with arguments.replies.open("a", encoding="utf-8") as file:
            print(json.dumps(line, ensure_ascii=False), file=file)


parser = argparse.ArgumentParser(prog="python -m benchmarks.quality", description=__doc__)
parser.add_argument("names", nargs="*", metavar="NAME", help="concepts, or sentences (default: all)")
parser.add_argument("--model", default="smol")
parser.add_argument("--quantize", default="none", choices=["none", "int8", "int4"])
parser.add_argument("--quick", action="store_true", help="three development concepts, 8 prompts, three lanes")
parser.add_argument("--sentences", action="store_true", help="make faders from sentences, and give their verdicts")
parser.add_argument("--replies", type=Path, help="a .jsonl file to add every reply to")
arguments = parser.parse_args()
known = material.DEVELOPMENT | material.HELD_OUT
if not arguments.sentences and (unknown_names := set(arguments.names) - set(known)):
    parser.error(f"no concept is called {min(unknown_names)}: there are {', '.join(known)}")
load_options = LoadOptions(arguments.model, quantize=arguments.quantize)
with tempfile.TemporaryDirectory() as folder:
    os.environ["STEERTUI_HOME"] = str(Path(folder, "home"))
    loaded = load_model(load_options)
    if arguments.sentences:
        sentences.measure(loaded, arguments.names or material.SENTENCES, _keep)
    elif arguments.names or arguments.quick:
        measure_concepts(loaded, arguments.names or _QUICK_CONCEPTS, arguments.quick, Path(folder))
    else:
        for title, half in (("Held out", material.HELD_OUT), ("Development", material.DEVELOPMENT)):
            print(f"\n## {title}\n")
            measure_concepts(loaded, list(half), False, Path(folder))
