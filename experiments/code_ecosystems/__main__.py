"""Steer a model toward each side of five pairs of code ecosystems. An interrupted run resumes."""

import argparse
import sys
from functools import partial
from pathlib import Path

from experiments.code_ecosystems.grid import FULL, PAIRS, PART, measure
from experiments.code_ecosystems.report import write_report
from steertui.cli.headless import Progress, load
from steertui.common.errors import UserError
from steertui.common.jobs import run_to_end
from steertui.model.setup import LoadOptions
from steertui.model.sources.catalog import short_name

parser = argparse.ArgumentParser(prog="python -m experiments.code_ecosystems", description=__doc__)
parser.add_argument("--model", required=True)
parser.add_argument("--device", default="auto")
parser.add_argument("--dtype", default="auto", choices=("auto", "float32", "bfloat16", "float16"))
parser.add_argument("--full", action="store_true", help="all tasks, layers and strengths: this wants a GPU")
arguments = parser.parse_args()

grid, progress, sides = FULL if arguments.full else PART, Progress(), []
try:
    model = load(LoadOptions(arguments.model, arguments.device, arguments.dtype), progress)
    for pair in PAIRS:
        for sign in (1, -1):
            doing = f"Steering {pair} toward its {'positive' if sign > 0 else 'negative'} side"
            sides.append(run_to_end(measure(model, pair, sign, grid), partial(progress, doing)))
    folder = Path(__file__).parent / "results" / (short_name(model.setup.model) + ("-full" if arguments.full else ""))
    progress.say(f"Report: {write_report(sides, model.setup, grid, folder)}")
except UserError as error:
    progress.say(str(error))
    sys.exit(2)
