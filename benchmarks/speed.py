"""Measure tokens a second, bandwidth and peak memory: all default lanes, against one reply from each peer."""

import json
import os
import re
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import asdict, dataclass
from pathlib import Path

import torch
import transformers

from benchmarks.common import PROMPTS, spread
from benchmarks.contestants import Job
from benchmarks.shape import folder_of
from steertui.model.chat.chat_format import ChatFormat
from steertui.model.planning import hardware
from steertui.model.sources import folder as folders

RUNS = 5


@dataclass(frozen=True)
class Contestant:
    name: str
    module: str
    variant: str
    bits: int = 16
    environment: str = ""
    """The name of its virtual environment under .peers, where `make peers` puts it."""


CONTESTANTS = (
    Contestant("steertui, four rows", "ours", "none"),
    Contestant("steertui, one lane", "ours", "one lane"),
    Contestant("generate with a hook, bfloat16", "generate", "bfloat16"),
    Contestant("generate with a hook, float32", "generate", "float32", 32),
    Contestant("generate with a hook, compiled", "generate", "compiled"),
    Contestant("repeng, bfloat16", "generate", "repeng", environment="repeng"),
    Contestant("llama.cpp, F16", "llama", "F16", environment="llama"),
    Contestant("steertui, four rows, int8", "ours", "int8", 8),
    Contestant("llama.cpp, Q8_0", "llama", "Q8_0", 8, "llama"),
    Contestant("steertui, four rows, int4", "ours", "int4", 4),
    Contestant("llama.cpp, Q4_0", "llama", "Q4_0", 4, "llama"),
)


def run(model: str) -> None:
    """ONLY in the environment is a regular expression for the contestants to keep."""
    folder, machine = folder_of(model), hardware.inspect()
    parameters = folders.count_parameters(folders.tensors(folder))
    prompt = ChatFormat(transformers.AutoTokenizer.from_pretrained(folder)).prompt(PROMPTS[0])
    tokens = 128 if machine.device != "cpu" else max(8, min(64, int(6e10 / parameters)))
    print(f"{model} on {machine.processor}, {machine.threads} threads: {RUNS} runs of {tokens} tokens after a warm-up")
    ceilings = [_ceiling(machine.device)]
    results: dict[Contestant, list[dict[str, float]]] = {}
    for heat in _heats(parameters, machine):
        with ExitStack() as stack:
            generators = {}
            for contestant in heat:
                job = Job(str(folder), contestant.variant, list(prompt), tokens, machine.threads, machine.device)
                generators[contestant] = stack.enter_context(_started(contestant, job))
            for _ in range(RUNS):
                for contestant, generate in generators.items():
                    results.setdefault(contestant, []).append(generate())
        print(f"interleaved: {'; '.join(contestant.name for contestant in heat)}", flush=True)
        ceilings.append(_ceiling(machine.device))
    print(f"ceiling: {max(ceilings) / 1e9:.0f} GB/s\n\n| writer | tokens a second | GB/s | of the ceiling | peak GB |")
    for contestant in filter(results.__contains__, CONTESTANTS):
        bandwidth = statistics.median(run["bandwidth"] for run in results[contestant])
        speed = spread([run["speed"] for run in results[contestant]], "tok/s")
        print(
            f"| {contestant.name} | {speed} | {bandwidth / 1e9:.1f} "
            f"| {bandwidth / max(ceilings):.0%} | {results[contestant][-1]['memory'] / 1e9:.1f} |"
        )


def _heats(parameters: int, machine: hardware.Machine) -> Iterator[Sequence[Contestant]]:
    """Group the contestants, as many at once as the memory holds. Those of one precision stay together if they can."""
    wanted = os.environ.get("ONLY", "")
    on_cpu = machine.device == "cpu"
    heat: list[Contestant] = []

    def fits(group: Sequence[Contestant]) -> bool:
        # On the CPU, those that run transformers in bfloat16 map one file.
        weights = {("" if on_cpu and entry.module == "generate" else entry.name, entry.bits) for entry in group}
        return sum(parameters * (bits + 1) / 8 for _, bits in weights) + 0.7e9 * len(group) < machine.free

    for bits in (16, 32, 8, 4):
        alike = []
        for contestant in (entry for entry in CONTESTANTS if entry.bits == bits and re.search(wanted, entry.name)):
            if not fits([contestant]):
                print(f"left out: {contestant.name} doesn't fit")
            elif contestant.environment and not (on_cpu and Path(".peers", contestant.environment).exists()):
                print(f"left out: {contestant.name} needs `make peers` and runs on the CPU")
            else:
                alike.append(contestant)
        for group in [alike] if fits(alike) else [[contestant] for contestant in alike]:
            if not fits(heat + group):
                yield heat
                heat = []
            heat += group
    yield heat


@contextmanager
def _started(contestant: Contestant, job: Job) -> Iterator[Callable[[], dict[str, float]]]:
    python = f".peers/{contestant.environment}/bin/python" if contestant.environment else sys.executable
    command = [python, "-m", f"benchmarks.contestants.{contestant.module}", json.dumps(asdict(job))]
    with (
        tempfile.TemporaryFile("w+") as log,
        subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=log, text=True) as process,
    ):

        def generate() -> dict[str, float]:
            assert process.stdin and process.stdout
            print(file=process.stdin, flush=True)
            for line in process.stdout:
                if line.startswith("result "):
                    return dict(json.loads(line.removeprefix("result ")))
            log.seek(0)
            raise RuntimeError(f"{contestant.name} failed:\n{log.read()[-3000:]}")

        generate()  # The warm-up.
        yield generate


def _ceiling(device: str) -> float:
    """Measure the bytes a second in the fastest of ten sums over a buffer that no cache holds."""
    numbers, best = torch.ones(2**28 if device == "cpu" else 2**30, device=device), 0.0
    for _ in range(10):
        began = time.perf_counter()
        numbers.sum().item()
        best = max(best, numbers.nbytes / (time.perf_counter() - began))
    return best
