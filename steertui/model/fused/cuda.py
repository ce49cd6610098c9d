"""Launch steps on an NVIDIA GPU, and capture the stretches that repeat as graphs.

A graph reads the positions and the pages' addresses from fixed buffers, and hooks run between graphs. So it outlasts
a growing cache and a moving fader.
"""

from collections.abc import Sequence

import torch
import triton
from torch import Tensor

from steertui.model.fused import programs
from steertui.model.fused.matrix import GROUP, INT4, TILE, padded
from steertui.model.fused.steps import Attend, Gate, Norm, Project, Run, Step

NAME, SIDE = "fused triton", 1
_BLOCK, _STAGES = 256, 4
"""With these, a projection fits the shared memory of every card since Ampere."""


def start() -> None:
    """Raises if Triton can't build its launcher."""
    triton.runtime.driver.active.get_current_target()


def operand(dtype: torch.dtype) -> torch.dtype:
    return dtype


def prepare(stages: Sequence[Sequence[Step]], often: bool) -> Run:
    graphs: dict[tuple[int, int], torch.cuda.CUDAGraph] = {}

    def launch(first: int, end: int) -> None:
        for stage in stages[first:end]:
            for step in stage:
                _launch(step)

    def run(first: int, end: int) -> None:
        with torch.cuda.device_of(stages[0][0].source):
            if graph := graphs.get((first, end)):
                graph.replay()
                return
            launch(first, end)
            if often and first < end:  # Capturing runs nothing.
                with torch.cuda.stream(torch.cuda.Stream()):
                    graph = torch.cuda.CUDAGraph()
                    graph.capture_begin(capture_error_mode="relaxed")
                    launch(first, end)
                    graph.capture_end()
                graphs[first, end] = graph

    return run


def _rows(*tensors: Tensor) -> list[Tensor | int]:
    return [it for tensor in tensors for it in (tensor, tensor.stride(0))]


def _launch(step: Step) -> None:
    tokens, ends = len(step.source), _rows(step.source, step.target)
    match step:
        case Norm():
            width = len(step.weight)
            block = triton.next_power_of_2(width)
            programs.norm[tokens,](*ends, step.weight, step.epsilon, width, block, step.add, num_warps=8)
        case Project(matrix=matrix):
            depth, block = padded(matrix.inputs), GROUP if step.source.dtype == torch.float32 else _BLOCK
            while depth % block:
                block //= 2
            weights, halves = (matrix.values, matrix.ranges, matrix.bias), 2 if matrix.kind == INT4 else 1
            programs.project[triton.cdiv(tokens, programs.ROWS.value), matrix.tiles](
                *ends, *weights, tokens, depth, block, halves, step.add, num_stages=_STAGES
            )
        case Gate():
            programs.gate[tokens, triton.cdiv(step.inner, 512)](*ends, step.inner, 512, step.gelu)
        case Attend(design=design):
            heads, wide = (design.heads, design.kv_heads), padded(design.head_width, TILE)
            where = (step.positions, *_rows(step.pages), tokens // len(step.pages), step.layer)
            sizes = (*heads, design.head_width, wide, triton.next_power_of_2(wide))
            turning = (step.query_norm, step.key_norm, step.rotations, design.epsilon)
            programs.place[tokens, design.heads + 2 * design.kv_heads](
                *_rows(step.source, step.queries), *where, *turning, *sizes, num_warps=1
            )
            members = max(programs.ROWS.value, triton.next_power_of_2(design.heads // design.kv_heads))
            scoring = (design.windows[step.layer], design.score_scale, design.score_cap, members)
            programs.attend[tokens, design.kv_heads](*_rows(step.queries, step.target), *where, *scoring, *sizes)
