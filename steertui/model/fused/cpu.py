"""Turn steps into a table for the CPU's kernels, and run stretches of it on all threads without Python's lock."""

import ctypes
import math
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import torch
from torch import Tensor

from steertui.model.fused import tasks
from steertui.model.fused.matrix import GROUP, INT8, blank, kind_of, padded
from steertui.model.fused.steps import PAGE, Attend, Gate, Norm, Project, Run, Step, page_shape
from steertui.model.fused.tile import BYTE_DOTS, MOST_ROWS, ROUNDED_BYTES

NAME, SIDE = ("fused vnni", 4) if BYTE_DOTS else ("fused", 1)

_SHARES_PER_THREAD = 8
# PyTorch's threads spin for a while after its work, so others would have to fight them for the cores.
_PARALLEL = getattr(ctypes.CDLL(torch._C.__file__), "GOMP_parallel", None)


def operand(dtype: torch.dtype) -> torch.dtype:
    return torch.float32


def prepare(stages: Sequence[Sequence[Step]], often: bool) -> Run:
    rows: list[tuple[float, ...]] = [(0,) * len(tasks.FIELDS)]  # The first step starts where this one ends.
    ends, starts, scratch = [0], [0], 16
    rounded: dict[torch.Size, Tensor] = {}
    for stage in stages:
        for step in stage:
            common = {"tokens": len(step.source), **_rows("source", step.source), **_rows("target", step.target)}
            for count, fields in _entries(step, rounded):
                ends.append(ends[-1] + count)
                fields = common | fields | {"end": ends[-1]}
                rows.append(tuple(fields.get(name, 0) for name in tasks.FIELDS))
            if isinstance(step, Attend):
                scratch = MOST_ROWS * (step.pages.shape[1] * PAGE + padded(step.design.head_width) + 16)
        starts.append(len(rows) - 1)
    return _Job((stages, rounded), np.array(rows, tasks.STEP), starts, scratch)


class _Job:
    def __init__(self, held: object, table: np.ndarray, starts: Sequence[int], scratch: int) -> None:
        self._held = held  # The table has the addresses of these tensors.
        self._table, self._starts = table, starts
        self._scratch = blank((torch.get_num_threads(), scratch), torch.float32, "cpu")

    def __call__(self, first: int, end: int) -> None:
        before, words, threads = self._starts[first], np.zeros(tasks.JOB_WORDS, np.int64), len(self._scratch)
        words[tasks.STEPS] = self._table.ctypes.data + (before + 1) * tasks.STEP.itemsize
        words[tasks.TAKEN] = words[tasks.DONE] = self._table["end"][before]
        words[tasks.LAST] = self._table["end"][self._starts[end]]
        words[tasks.SCRATCH], words[tasks.SCRATCH_STRIDE] = self._scratch.data_ptr(), 4 * self._scratch.stride(0)
        if _PARALLEL:
            _PARALLEL(ctypes.c_void_p(tasks.work.address), ctypes.c_void_p(words.ctypes.data), threads, 0)
        else:  # Windows has another OpenMP.
            with ThreadPoolExecutor(threads) as pool:
                pool.map(tasks.work.ctypes, [words.ctypes.data] * threads)


def _rows(name: str, tensor: Tensor | None) -> dict[str, float]:
    return {} if tensor is None else {name: tensor.data_ptr(), f"{name}_stride": tensor.stride(0) * tensor.itemsize}


def _entries(step: Step, rounded: dict[torch.Size, Tensor]) -> Iterator[tuple[int, dict[str, float]]]:
    """How many tasks, and the fields of the table's row. `rounded` collects room for inputs in 8 bits."""
    tokens = len(step.source)
    match step:
        case Norm():
            sizes = {"width": len(step.weight), "epsilon": step.epsilon}
            yield tokens, {"operation": tasks.NORM, "add": step.add, **sizes, **_rows("weights", step.weight)}
        case Project(matrix=matrix, source=source):
            if BYTE_DOTS and matrix.kind >= INT8:
                if source.shape not in rounded:
                    room = (tokens + MOST_ROWS, source.shape[1] // GROUP * ROUNDED_BYTES)
                    rounded[source.shape] = blank(room, torch.int8, "cpu")
                source = rounded[source.shape]
                yield tokens, {"operation": tasks.ROUND, "width": padded(matrix.inputs), **_rows("target", source)}
            shares = min(matrix.tiles, _SHARES_PER_THREAD * torch.get_num_threads())
            yield (
                shares * math.ceil(tokens / tasks.TOKENS_PER_TASK),
                {"operation": tasks.PROJECT, "add": step.add, "kind": matrix.kind, "width": padded(matrix.inputs)}
                | {"tiles": matrix.tiles, "count": shares}
                | _rows("source", source)
                | _rows("weights", matrix.values)
                | _rows("ranges", matrix.ranges)
                | _rows("bias", matrix.bias),
            )
        case Gate():
            yield tokens, {"operation": tasks.GATE, "width": step.inner, "gelu": step.gelu}
        case Attend(design=design):
            count = tokens // len(step.pages)
            fields = {
                "kind": kind_of(step.dtype),
                "count": count,
                "width": design.head_width,
                "heads": design.heads,
                "kv_heads": design.kv_heads,
                "window": design.windows[step.layer],
                "epsilon": design.epsilon,
                "scale": design.score_scale,
                "cap": design.score_cap,
                "page_offset": step.layer * math.prod(page_shape(design)[1:]) * step.dtype.itemsize,
            }
            for name in ("query_norm", "key_norm", "rotations", "positions", "queries", "pages"):
                fields |= _rows(name, getattr(step, name))
            blocks = math.ceil(count * design.heads / design.kv_heads / MOST_ROWS)
            yield tokens * design.kv_heads, fields | {"operation": tasks.PLACE}
            yield len(step.pages) * design.kv_heads * blocks, fields | {"operation": tasks.ATTEND}
