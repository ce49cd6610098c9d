"""Run the benchmarks. Nothing else should be running on the machine."""

import argparse
import importlib
import os
import tempfile

from steertui.common import environment

USUAL = ("startup", "speed", "sessions", "tuning")
ALL = (
    *(*USUAL, "app", "busy", "restart", "quitting", "scaling", "memory", "fidelity"),
    *("exchange", "sae", "visitors", "penalty", "rounding", "judge", "prompts", "llama_lanes"),
)

parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
parser.add_argument("names", nargs="*", metavar="NAME", help=f"any of {', '.join(ALL)} (default: {' '.join(USUAL)})")
parser.add_argument("--model", default="smol")
arguments = parser.parse_args()
if unknown_names := set(arguments.names) - set(ALL):
    parser.error(f"no benchmark is called {min(unknown_names)}")
environment.prepare()
for name in arguments.names or USUAL:
    print(f"\n## {name}\n", flush=True)
    with tempfile.TemporaryDirectory() as home:
        os.environ["STEERTUI_HOME"] = home
        importlib.import_module(f"benchmarks.{name}").run(arguments.model)
