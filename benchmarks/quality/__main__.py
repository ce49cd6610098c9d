"""Measure the rate of good replies for each concept, or with --sentences, for faders made from one sentence."""

import argparse
import json
import os
import tempfile
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from itertools import cycle
from pathlib import Path

from benchmarks.quality import material
from steertui.common.errors import UserError
from steertui.common.jobs import run_to_end
from steertui.concepts.concept import Concept
from steertui.concepts.concept_reader import find_concept
from steertui.concepts.prompt_sets import VERDICT
from steertui.directions import prepare
from steertui.directions.building.describe import describe
from steertui.directions.reports import report
from steertui.directions.storage import new_concept
from steertui.engine import batches
from steertui.engine.options import DEFAULTS
from steertui.model.model import Model
from steertui.model.setup import LoadOptions
from steertui.runtime.steerable_model import load_model
from steertui.scoring.judge import judge_of
from steertui.steering.direction import Direction
from steertui.steering.state import Setting, SteeringState, recommended_setting
from steertui.trials.runner import Judged, Runner
from steertui.trials.trial import Trial, lane_trials

TOKENS = 256
_QUICK_CONCEPTS, _QUICK_PROMPTS = ("pirate", "golden_gate", "dogs"), 8
_RANGE_ENDS = "readable at range ends"


def measure(model: Model, sentences: Mapping[str, str | None], prompts: Sequence[str], columns: Sequence[str]) -> None:
    """Print a row for each concept. One without a sentence is shipped."""
    print(f"| concept | layer | setting | verdict | {' | '.join(columns)} |\n|{'---|' * (4 + len(columns))}")
    passed: Counter[str] = Counter()
    tried: Counter[str] = Counter()
    for name, sentence in sentences.items():
        try:
            job = describe(model, new_concept.described(name, sentence)) if sentence else None
            concept, text = run_to_end(job) if job else find_concept(name)
        except UserError as error:
            print(f"| {sentence or name} | | | {error} |", flush=True)
            tried["steered"] += len(prompts)
            continue
        direction = run_to_end(prepare.build_and_calibrate(model, concept, text, None)).direction()
        cells = [sentence or name, str(direction.layer), str(report.recommended_text(direction)), direction.verdict]
        for column, replies in _lanes(model, concept, direction, prompts, columns):
            count = sum(one.judgement.readable if column == _RANGE_ENDS else one.judgement.good for one in replies)
            passed[column] += count
            tried[column] += len(replies)
            cells.append(f"{count} of {len(replies)}")
            for one in replies:
                labels = {
                    "trait": one.judgement.shows,
                    "answers": one.judgement.answers,
                    "readable": one.judgement.readable,
                }
                _keep(
                    {"concept": name, "lane": column, "prompt": one.trial.prompt, "reply": one.sample.answer, **labels}
                )
        print(f"| {' | '.join(cells)} |", flush=True)
    print(f"| all | | | | {' | '.join(f'{passed[column] / max(1, tried[column]):.0%}' for column in columns)} |")


def _lanes(
    model: Model, concept: Concept, direction: Direction, prompts: Sequence[str], columns: Sequence[str]
) -> Iterator[tuple[str, list[Judged]]]:
    setting = recommended_setting(direction)
    steered, control, _ = lane_trials(prompts, SteeringState.of(direction, setting), first_seed=0)
    ends = [Setting(end, mode=mode) for mode in ("add", direction.mode) for end in direction.fluent(mode) if end]
    lanes = {
        "steered": steered,
        "control": control,
        "asked": [Trial(prompt, request=concept.requests()[setting.value > 0]) for prompt in prompts],
        _RANGE_ENDS: [Trial(prompt, SteeringState.of(direction, end)) for prompt, end in zip(prompts, cycle(ends))],
    }
    runner = Runner(model, DEFAULTS.changed(max_tokens=TOKENS), rows=batches.ROWS)
    judge = run_to_end(judge_of(concept.trait_of(1 if setting.value > 0 else -1, *concept.sides())))
    run_to_end(runner.samples([trial for column in columns for trial in lanes[column]]))
    if _RANGE_ENDS in columns:
        run_to_end(runner.check_fluency(run_to_end(runner.samples(lanes[_RANGE_ENDS]))))
    for column in columns:
        yield column, run_to_end(runner.judged(lanes[column], judge))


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
    prompts = material.PROMPTS[:_QUICK_PROMPTS] if arguments.quick else material.PROMPTS
    columns = ["steered", "control", "asked", *([] if arguments.quick else [_RANGE_ENDS])]
    if arguments.sentences:
        by_name = {f"sentence{number}": it for number, it in enumerate(arguments.names or material.SENTENCES)}
        measure(loaded, by_name, VERDICT[:12], ["steered", "control"])
    elif arguments.names or arguments.quick:
        measure(loaded, {name: known[name] for name in arguments.names or _QUICK_CONCEPTS}, prompts, columns)
    else:
        for title, half in (("Held out", material.HELD_OUT), ("Development", material.DEVELOPMENT)):
            print(f"\n## {title}\n")
            measure(loaded, half, prompts, columns)
