"""Turn steps into a table for the CPU's kernels, and run stretches of it on all threads without Python's lock."""

import ctypes
import math
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import torch
from torch import Tensor

from steertui.model.backends.fused import kernels
from steertui.model.backends.fused.matmul import BYTE_DOTS, MOST_ROWS, ROUNDED_BYTES
from steertui.model.backends.fused.matrix import GROUP, INT8, blank, kind_of, padded
from steertui.model.backends.fused.operations import PAGE, Attend, Gate, Norm, Operation, Project, page_shape

NAME, SIDE = ("fused vnni", 4) if BYTE_DOTS else ("fused", 1)

_SHARES_PER_THREAD = 8
# PyTorch's threads spin for a while after its work, so others would have to fight them for the cores.
_PARALLEL = getattr(ctypes.CDLL(torch._C.__file__), "GOMP_parallel", None)


class Program:
    """Stages of operations on fixed buffers, as a table that the kernels run."""

    def __init__(self, stages: Sequence[Sequence[Operation]]) -> None:
        rows: list[tuple[float, ...]] = [(0,) * len(kernels.FIELDS)]  # The first operation starts where this one ends.
        task_count, scratch = 0, 16
        rounded: dict[torch.Size, Tensor] = {}
        self._starts = [0]
        for stage in stages:
            for step in stage:
                common = {"tokens": len(step.source), **_rows("source", step.source), **_rows("target", step.target)}
                for count, fields in _entries(step, rounded):
                    task_count += count
                    fields = common | fields | {"end": task_count}
                    rows.append(tuple(fields.get(name, 0) for name in kernels.FIELDS))
                if isinstance(step, Attend):
                    scratch = MOST_ROWS * (step.pages.shape[1] * PAGE + padded(step.architecture.head_dim) + 16)
            self._starts.append(len(rows) - 1)
        self._table = np.array(rows, kernels.STEP)
        self._tensors = stages, rounded  # The table holds their addresses, so they must stay alive.
        self._scratch = blank((torch.get_num_threads(), scratch), torch.float32, "cpu")

    def run(self, first: int, end: int) -> None:
        """Run the stages from `first` up to but not including `end`."""
        before, words, threads = self._starts[first], np.zeros(kernels.JOB_WORDS, np.int64), len(self._scratch)
        words[kernels.STEPS] = self._table.ctypes.data + (before + 1) * kernels.STEP.itemsize
        words[kernels.TAKEN] = words[kernels.DONE] = self._table["end"][before]
        words[kernels.LAST] = self._table["end"][self._starts[end]]
        words[kernels.SCRATCH], words[kernels.SCRATCH_STRIDE] = self._scratch.data_ptr(), 4 * self._scratch.stride(0)
        if _PARALLEL:
            _PARALLEL(ctypes.c_void_p(kernels.work.address), ctypes.c_void_p(words.ctypes.data), threads, 0)
        else:  # Windows has another OpenMP.
            with ThreadPoolExecutor(threads) as pool:
                pool.map(kernels.work.ctypes, [words.ctypes.data] * threads)


def _rows(name: str, tensor: Tensor | None) -> dict[str, float]:
    return {} if tensor is None else {name: tensor.data_ptr(), f"{name}_stride": tensor.stride(0) * tensor.itemsize}


def _entries(step: Operation, rounded: dict[torch.Size, Tensor]) -> Iterator[tuple[int, dict[str, float]]]:
    """How many tasks, and the fields of the table's row. `rounded` collects room for inputs in 8 bits."""
    tokens = len(step.source)
    match step:
        case Norm():
            sizes = {"width": len(step.weight), "epsilon": step.epsilon}
            yield tokens, {"operation": kernels.NORM, "add": step.add, **sizes, **_rows("weights", step.weight)}
        case Project(matrix=matrix, source=source):
            if BYTE_DOTS and matrix.kind >= INT8:
                if source.shape not in rounded:
                    room = (tokens + MOST_ROWS, source.shape[1] // GROUP * ROUNDED_BYTES)
                    rounded[source.shape] = blank(room, torch.int8, "cpu")
                source = rounded[source.shape]
                yield tokens, {"operation": kernels.ROUND, "width": padded(matrix.inputs), **_rows("target", source)}
            shares = min(matrix.tiles, _SHARES_PER_THREAD * torch.get_num_threads())
            yield (
                shares * math.ceil(tokens / kernels.TOKENS_PER_TASK),
                {"operation": kernels.PROJECT, "add": step.add, "kind": matrix.kind, "width": padded(matrix.inputs)}
                | {"tiles": matrix.tiles, "count": shares}
                | _rows("source", source)
                | _rows("weights", matrix.values)
                | _rows("ranges", matrix.ranges)
                | _rows("bias", matrix.bias),
            )
        case Gate():
            yield tokens, {"operation": kernels.GATE, "width": step.intermediate_size, "gelu": step.gelu}
        case Attend(architecture=architecture):
            count = tokens // len(step.pages)
            fields = {
                "kind": kind_of(step.dtype),
                "count": count,
                "width": architecture.head_dim,
                "heads": architecture.heads,
                "kv_heads": architecture.kv_heads,
                "window": architecture.windows[step.layer],
                "epsilon": architecture.epsilon,
                "scale": architecture.score_scale,
                "cap": architecture.score_cap,
                "page_offset": step.layer * math.prod(page_shape(architecture)[1:]) * step.dtype.itemsize,
            }
            for name in ("query_norm", "key_norm", "rope", "positions", "queries", "pages"):
                fields |= _rows(name, getattr(step, name))
            blocks = math.ceil(count * architecture.heads / architecture.kv_heads / MOST_ROWS)
            yield tokens * architecture.kv_heads, fields | {"operation": kernels.PLACE}
            yield len(step.pages) * architecture.kv_heads * blocks, fields | {"operation": kernels.ATTEND}
