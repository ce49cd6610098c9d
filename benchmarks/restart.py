"""Time a quantized model's first start, which quantizes it, and the later ones, which find that done."""

import subprocess
import sys
import time

from benchmarks.common import spread
from benchmarks.shape import folder_of

RUNS = 3


def run(model: str) -> None:
    folder = folder_of(model)
    for quantize in ("int4", "int8"):
        script = f"import steertui.api; steertui.api.load({str(folder)!r}, quantize={quantize!r})"
        times = []
        for _ in range(1 + RUNS):
            began = time.perf_counter()
            subprocess.run([sys.executable, "-c", script], check=True, capture_output=True)
            times.append(time.perf_counter() - began)
        print(f"{quantize}: first start {times[0]:.0f} s, later starts {spread(times[1:], 's')}", flush=True)
