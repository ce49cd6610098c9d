"""Turn operations into a table for the kernels, and run stretches of it on all threads without the GIL."""

import math
from collections.abc import Iterator, Sequence

import numpy as np
import torch
from torch import Tensor

from steertui.model.backends import threads
from steertui.model.backends.fused import kernels
from steertui.model.backends.fused.matmul import BYTEWISE, MOST_ROWS, ROUNDED_BYTES
from steertui.model.backends.fused.matrix import GROUP, blank, kind_of, padded
from steertui.model.backends.fused.operations import PAGE, Attend, Gate, Norm, Operation, Project, page_shape

_SPANS_PER_THREAD = 8


class Program:
    """Stages of operations on fixed buffers, as a table that the kernels run."""

    def __init__(self, stages: Sequence[Sequence[Operation]]) -> None:
        rows: list[tuple[float, ...]] = [(0,) * len(kernels.FIELDS)]  # The first operation starts where this one ends.
        task_count, scratch_size = 0, 16
        rounded: dict[torch.Size, Tensor] = {}
        self._starts = [0]
        for stage in stages:
            for op in stage:
                common = {"tokens": len(op.source), **_address("source", op.source), **_address("target", op.target)}
                for count, fields in _entries(op, rounded):
                    task_count += count
                    fields = common | fields | {"end": task_count}
                    rows.append(tuple(fields.get(name, 0) for name in kernels.FIELDS))
                if isinstance(op, Attend):
                    scratch_size = MOST_ROWS * (op.pages.shape[1] * PAGE + padded(op.architecture.head_dim) + 16)
            self._starts.append(len(rows) - 1)
        self._table = np.array(rows, kernels.OPERATION)
        self._tensors = stages, rounded  # The table holds their addresses, so they must stay alive.
        self._scratch = blank((torch.get_num_threads(), scratch_size), torch.float32)

    def run(self, first: int, end: int) -> None:
        """Run the stages from `first` up to but not including `end`."""
        before = self._starts[first]
        job = np.zeros(kernels.JOB_WORDS, np.int64)
        job[kernels.TABLE] = self._table.ctypes.data + (before + 1) * kernels.OPERATION.itemsize
        job[kernels.TAKEN] = job[kernels.DONE] = self._table["end"][before]
        job[kernels.LAST] = self._table["end"][self._starts[end]]
        job[kernels.SCRATCH], job[kernels.SCRATCH_STRIDE] = self._scratch.data_ptr(), 4 * self._scratch.stride(0)
        threads.run(kernels.work.address, job.ctypes.data, most=len(self._scratch))


def _address(name: str, tensor: Tensor | None) -> dict[str, float]:
    return {} if tensor is None else {name: tensor.data_ptr(), f"{name}_stride": tensor.stride(0) * tensor.itemsize}


def _entries(op: Operation, rounded: dict[torch.Size, Tensor]) -> Iterator[tuple[int, dict[str, float]]]:
    """Yield the task count and the fields of each of an operation's table rows. `rounded` collects 8-bit buffers."""
    tokens = len(op.source)
    match op:
        case Norm():
            fields = {"opcode": kernels.NORM, "add": op.add, "width": len(op.weight), "epsilon": op.epsilon}
            yield tokens, fields | _address("weights", op.weight)
        case Project(matrix=matrix, source=source):
            bytewise = matrix.values.shape[-1] == 4
            if bytewise:
                if source.shape not in rounded:
                    room = (tokens + MOST_ROWS, source.shape[1] // GROUP * ROUNDED_BYTES)
                    rounded[source.shape] = blank(room, torch.int8)
                source = rounded[source.shape]
                yield tokens, {"opcode": kernels.ROUND, "width": padded(matrix.inputs), **_address("target", source)}
            spans = min(matrix.tiles, _SPANS_PER_THREAD * torch.get_num_threads())
            fields = {"opcode": kernels.PROJECT, "add": op.add, "width": padded(matrix.inputs)}
            fields |= {
                "kind": matrix.kind + BYTEWISE if bytewise else matrix.kind,
                "tiles": matrix.tiles,
                "count": spans,
            }
            fields |= _address("source", source) | _address("weights", matrix.values)
            fields |= _address("ranges", matrix.ranges) | _address("bias", matrix.bias)
            yield spans * math.ceil(tokens / kernels.TOKENS_PER_TASK), fields
        case Gate():
            yield tokens, {"opcode": kernels.GATE, "width": op.intermediate_size, "gelu": op.gelu, "gain": op.gain}
        case Attend(architecture=architecture):
            count = tokens // len(op.pages)
            fields = {
                "kind": kind_of(op.dtype),
                "count": count,
                "head_dim": architecture.head_dim,
                "heads": architecture.heads,
                "kv_heads": architecture.kv_heads,
                "window": architecture.windows[op.layer],
                "epsilon": architecture.epsilon,
                "scale": architecture.score_scale,
                "cap": architecture.score_cap,
                "gain": architecture.residual_scale,
                "page_offset": op.layer * math.prod(page_shape(architecture)[1:]) * op.dtype.itemsize,
            }
            for name in ("query_norm", "key_norm", "rope", "positions", "queries", "pages"):
                fields |= _address(name, getattr(op, name))
            blocks = math.ceil(count * architecture.heads / architecture.kv_heads / MOST_ROWS)
            yield tokens * architecture.kv_heads, fields | {"opcode": kernels.PLACE}
            yield len(op.pages) * architecture.kv_heads * blocks, fields | {"opcode": kernels.ATTEND}
