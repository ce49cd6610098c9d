"""Each contestant is a process of its own, so that it has its own environment and its own peak memory.

It gets a job as its argument, loads its model, and generates one reply for each line on its stdin.
"""

import json
import re
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Job:
    folder: str
    variant: str
    prompt: list[int]
    tokens: int
    threads: int
    device: str


def job() -> Job:
    return Job(**json.loads(sys.argv[1]))


def peak_memory(device: str) -> int:
    if device.startswith("cuda"):
        import torch

        return int(torch.cuda.max_memory_reserved())
    return 1024 * int(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0])


def serve(generate: Callable[[], Sequence[float]], bytes_per_token: int) -> None:
    """`generate` gives the time of each token. Speed is counted from the first, so the prefill is left out."""
    for _ in sys.stdin:
        times = generate()
        speed = (len(times) - 1) / (times[-1] - times[0])
        result = {"speed": speed, "bandwidth": speed * bytes_per_token, "memory": peak_memory(job().device)}
        print("result", json.dumps(result), flush=True)
