"""Run steertui with its default settings. The variant is a `--quantize`, or "one lane"."""

import time

import torch

from benchmarks.common import PROMPTS, endless, with_faders
from benchmarks.contestants import job, serve
from steertui.engine.decoding import token_loop
from steertui.engine.lane_group import LaneGroup, Row
from steertui.engine.options import DEFAULTS
from steertui.engine.requests import MessageRequest
from steertui.model.backends.fused.backend import FusedBackend
from steertui.model.setup import LoadOptions, Quantize
from steertui.steering.easing import USUAL, Easer

task = job()
torch.set_num_threads(task.threads)
quantize: dict[str, Quantize] = {"int8": "int8", "int4": "int4"}
model = endless(LoadOptions(task.folder, task.device, quantize=quantize.get(task.variant, "none")))
runtime, options = with_faders(model), DEFAULTS.changed(max_tokens=task.tokens)


def lanes() -> list[float]:
    return [token.ms / 1000 for token in runtime.generate(MessageRequest(PROMPTS[0], options)).tokens]


def one_lane() -> list[float]:
    easer = Easer(USUAL, options.temperature, options.pushes_prompt)
    group = LaneGroup([Row(tuple(task.prompt), "directions")], lambda index: runtime.steering.state, easer)
    steps = token_loop.generate(model, [group], options, model.chunk)
    return [time.perf_counter() for step in steps if not isinstance(step, float)]


def bytes_per_token() -> int:
    if not isinstance(model.backend, FusedBackend):
        return int(model.parameters * {"int8": 1, "int4": 0.5}.get(task.variant, 2))
    matrices = [model.backend.weights.head]
    for block in model.backend.weights.blocks:
        matrices += [block.qkv, block.out, block.gate_up, block.down]
    return sum(matrix.values.nbytes + (0 if matrix.ranges is None else matrix.ranges.nbytes) for matrix in matrices)


serve(one_lane if task.variant == "one lane" else lanes, bytes_per_token())
