"""The CPU's kernels. Numba compiles them for this processor on their first import, and keeps the result on disk.

A job is a table of steps, each cut into tasks. Threads take the next task as they come free, and a task starts once
all those of earlier steps are done. Everything is passed by address, with strides in bytes.
"""

import zlib
from pathlib import Path
from typing import Any

import numba
import numpy as np

from steertui.model.backends.fused.intrinsics import (
    count_up,
    counted,
    floats,
    integers,
    octets,
    power_of_two,
    store,
    words,
)
from steertui.model.backends.fused.matmul import MOST_ROWS, ROUNDED_BYTES, multiply
from steertui.model.backends.fused.matrix import FLOAT32, GROUP, TILE
from steertui.model.backends.fused.operations import PAGE

NORM, ROUND, PROJECT, GATE, PLACE, ATTEND = range(6)
TOKENS_PER_TASK = 64
_AHEAD = 6144
"""How many bytes early weights are asked for. From 4 to 8 kB was fastest, by a half over not asking."""

_INTEGERS = (
    *("operation", "end", "tokens", "source", "source_stride", "target", "target_stride", "add", "width", "kind"),
    *("weights", "weights_stride", "ranges", "ranges_stride", "bias", "tiles", "gelu"),
    *("count", "heads", "kv_heads", "window", "query_norm", "key_norm", "rope", "positions", "queries"),
    *("pages", "pages_stride", "page_offset"),
)
FIELDS = dict.fromkeys(_INTEGERS, "i8") | dict.fromkeys(("epsilon", "scale", "cap"), "f4")
STEP = np.dtype(list(FIELDS.items()), align=True)
_STEP_BYTES = STEP.itemsize
# The words of a job. The counters have a cache line each.
STEPS, LAST, SCRATCH, SCRATCH_STRIDE, THREADS, TAKEN, DONE, JOB_WORDS = 0, 1, 2, 3, 4, 16, 32, 48

_STEP_TYPE = numba.from_dtype(STEP)
_F = np.float32


def _compiled(function: Any, **how: Any) -> Any:
    return numba.njit(error_model="numpy", no_cpython_wrapper=True, no_cfunc_wrapper=True, **how)(function)


def _summing(function: Any) -> Any:
    """Sums are vectorized. Their order then depends on their length, and on nothing else."""
    return _compiled(function, fastmath={"reassoc"})


@numba.extending.intrinsic
def _step_at(context: Any, address: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.inttoptr(values[0], context.get_value_type(_STEP_TYPE))

    return _STEP_TYPE(numba.int64), generate


@_summing
def _sum(values: Any, count: int) -> Any:
    total = _F(0)
    for index in range(count):
        total += values[index]
    return total


@_summing
def _norm_scale(values: Any, count: int, epsilon: float) -> Any:
    total = _F(0)
    for index in range(count):
        total += values[index] * values[index]
    return _F(1) / np.sqrt(total / _F(count) + epsilon)


@_compiled
def _largest(values: Any, count: int) -> Any:
    top = _F(-np.inf)
    for index in range(count):
        top = values[index] if values[index] > top else top
    return top


@_compiled
def _exp(power: Any) -> Any:
    """Within float32's rounding, in arithmetic that vectorizes: 2 to a whole number, times a Taylor series."""
    bounded = min(max(power, _F(-60)), _F(60))
    whole = np.floor(bounded * _F(1.442695) + _F(0.5))
    x = bounded - whole * _F(0.693359375) + whole * _F(2.12194440e-4)
    series = _F(1 / 24) + x * (_F(1 / 120) + x * (_F(1 / 720) + x * _F(1 / 5040)))
    series = _F(1) + x * (_F(1) + x * (_F(1 / 2) + x * (_F(1 / 6) + x * series)))
    return series * power_of_two(np.int32(whole)) if power == power else power


@_compiled
def _multiply(operands: Any) -> None:
    multiply(operands)


@_compiled
def _norm(step: Any, token: int) -> None:
    source, target = floats(step.source + token * step.source_stride), floats(step.target + token * step.target_stride)
    weights, scale, add = floats(step.weights), _norm_scale(source, step.width, step.epsilon), step.add
    for index in range(step.width):
        target[index] = source[index] * scale * weights[index] + (target[index] if add else _F(0))


@_compiled
def _round(step: Any, token: int) -> None:
    """Each group as whole numbers up to 127, then their scale, then their sum times it."""
    for group in range(step.width // GROUP):
        address = step.source + token * step.source_stride + 4 * GROUP * group
        source, target = floats(address), step.target + token * step.target_stride + ROUNDED_BYTES * group
        largest = np.int32(0)
        for index in range(GROUP):  # Magnitudes sort as their bits do, and so a NaN carries through.
            largest = max(largest, np.int32(words(address)[index] & 0x7FFFFFFF))
        words(target + GROUP)[0] = largest
        scale, total = floats(target + GROUP)[0] / _F(127) + _F(1e-30), np.int32(0)
        inverse = _F(1) / scale
        for index in range(GROUP):
            level = np.int32(np.rint(source[index] * inverse))
            octets(target)[index] = level
            total = np.int32(total + level)
        floats(target + GROUP)[0], floats(target + GROUP)[1] = scale, scale * _F(total)


@_compiled
def _project(step: Any, task: int) -> None:
    """Of `count` shares of the tiles, the first are long, to be read in one stream. The last are short, so that
    the threads end together."""
    left, first = step.count - task % step.count, task // step.count * TOKENS_PER_TASK
    start, stop = step.tiles * (left - 1) ** 2 // step.count**2, step.tiles * left**2 // step.count**2
    for tile in range(step.tiles - stop, step.tiles - start):
        values, ranges = step.weights + tile * step.weights_stride, step.ranges + tile * step.ranges_stride
        for token in range(first, min(step.tokens, first + TOKENS_PER_TASK), MOST_ROWS):
            rows = min(MOST_ROWS, step.tokens - token)
            source = step.source + token * step.source_stride
            target = step.target + token * step.target_stride + 4 * TILE * tile
            ends = (source, step.source_stride, target, step.target_stride, step.add)
            _multiply((step.kind, rows, values, ranges, values + _AHEAD, step.width, *ends))
            for row in range(rows if step.bias else 0):
                for index in range(TILE):
                    floats(target + row * step.target_stride)[index] += floats(step.bias)[tile * TILE + index]


@_compiled
def _gate(step: Any, token: int) -> None:
    source, target = floats(step.source + token * step.source_stride), floats(step.target + token * step.target_stride)
    # GELU's tanh form is x × sigmoid(a cubic of x), as SiLU is x × sigmoid(x).
    linear, cubic, width = _F(1.5957691 if step.gelu else 1), _F(0.07135482 if step.gelu else 0), step.width
    for index in range(width):
        x = source[index]
        target[index] = x / (_F(1) + _exp(-x * (linear + cubic * x * x))) * source[width + index]


@_compiled
def _rotate(step: Any, address: int, norm: int, position: int) -> None:
    head, turn, half = floats(address), floats(step.rope + 4 * position * step.width), step.width // 2
    if norm:
        scale = _norm_scale(head, step.width, step.epsilon)
        for index in range(step.width):
            head[index] = head[index] * scale * floats(norm)[index]
    for index in range(half):
        first, second, cos, sin = head[index], head[half + index], turn[index], turn[half + index]
        head[index], head[half + index] = first * cos - second * sin, second * cos + first * sin


@_compiled
def _sizes(step: Any) -> tuple[int, int, int]:
    """Query heads for each key head, a head's padded width, and the bytes of a cached number."""
    return step.heads // step.kv_heads, -(-step.width // TILE) * TILE, 4 if step.kind == FLOAT32 else 2


@_compiled
def _keys(step: Any, row: int, kv_head: int, page: int) -> int:
    """The values follow them."""
    _, wide, size = _sizes(step)
    address: int = integers(step.pages + row * step.pages_stride)[page]
    return address + int(step.page_offset + kv_head * 2 * wide * PAGE * size)


@_compiled
def _place(step: Any, task: int) -> None:
    """Queries are laid out [row, key head, position, group, width], so that those of one key head are neighbours."""
    kv_head, token = task // step.tokens, task % step.tokens
    position, row, width = integers(step.positions)[token], token // step.count, step.width
    if position < 0:
        return
    (group, wide, size), source = _sizes(step), step.source + token * step.source_stride
    for member in range(group):
        head = source + 4 * width * (kv_head * group + member)
        _rotate(step, head, step.query_norm, position)
        number = ((row * step.kv_heads + kv_head) * step.count + token % step.count) * group + member
        for index in range(width):
            floats(step.queries)[number * wide + index] = floats(head)[index]
    key = source + 4 * width * (step.heads + kv_head)
    _rotate(step, key, step.key_norm, position)
    keys, slot = _keys(step, row, kv_head, position // PAGE), position % PAGE
    for index in range(width):
        store(step.kind, keys + size * (index * PAGE + slot), floats(key)[index])
        at = (wide + index // TILE * TILE + slot) * PAGE + index % TILE
        store(step.kind, keys + size * at, floats(key)[step.kv_heads * width + index])


@_compiled
def _soften(step: Any, scores: int, length: int, position: int) -> None:
    """From `length` scores, weights that sum to 1 over the positions that the query sees. `position` is its own."""
    first, end = max(0, position + 1 - step.window) if step.window else 0, max(0, position + 1)
    seen, count, scale, cap = floats(scores + 4 * first), end - first, step.scale, step.cap
    for index in range(count if cap else 0):
        seen[index] = (_F(1) - _F(2) / (_F(1) + _exp(_F(2) * seen[index] * scale / cap))) * cap / scale
    top = _largest(seen, count)
    for index in range(count):
        seen[index] = _exp((seen[index] - top) * scale)
    share = _F(1) / _sum(seen, count)
    for index in range(count):
        seen[index] *= share
    for index in range(first):
        floats(scores)[index] = 0
    for index in range(end, length):
        floats(scores)[index] = 0


@_compiled
def _attend(step: Any, task: int, scratch: int) -> None:
    """Up to MOST_ROWS queries of one row and key head. Rows are neighbours, so pages that they share are read once."""
    group, wide, size = _sizes(step)
    blocks, rows = -(-step.count * group // MOST_ROWS), step.tokens // step.count
    kv_head, row, first = task // (blocks * rows), task // blocks % rows, task % blocks * MOST_ROWS
    many, positions = min(MOST_ROWS, step.count * group - first), integers(step.positions + 8 * row * step.count)
    start = max(0, positions[first // group] + 1 - step.window) // PAGE if step.window else 0
    stop = max(0, positions[(first + many - 1) // group] // PAGE + 1)
    queries = step.queries + 4 * wide * ((row * step.kv_heads + kv_head) * step.count * group + first)
    scores, stride, values = scratch + 4 * wide * MOST_ROWS, 4 * PAGE * (stop - start) + 64, wide * PAGE * size
    for page in range(start, stop):
        upcoming = _keys(step, row, kv_head, page + 1) if page + 1 < stop else _keys(step, row, kv_head, start) + values
        keys, target = _keys(step, row, kv_head, page), scores + 4 * PAGE * (page - start)
        _multiply((step.kind, many, keys, 0, upcoming, wide, queries, 4 * wide, target, stride, 0))
    for query in range(many):
        _soften(
            step, scores + query * stride, PAGE * (stop - start), positions[(first + query) // group] - PAGE * start
        )
    for index in range(wide * MOST_ROWS):
        floats(scratch)[index] = 0
    for page in range(start, stop):
        here, upcoming = _keys(step, row, kv_head, page), _keys(step, row, kv_head, min(page + 1, stop - 1))
        for column in range(0, wide, TILE):
            at, inputs = values + column * PAGE * size, (PAGE, scores + 4 * PAGE * (page - start), stride)
            _multiply((step.kind, many, here + at, 0, upcoming + at, *inputs, scratch + 4 * column, 4 * wide, 1))
    for query in range(many):
        token, head = row * step.count + (first + query) // group, kv_head * group + (first + query) % group
        target = step.target + token * step.target_stride + 4 * head * step.width
        for index in range(step.width):
            floats(target)[index] = floats(scratch)[query * wide + index]


@_compiled
def _work(job: int) -> None:
    fields = integers(job)
    scratch = fields[SCRATCH] + count_up(job + 8 * THREADS, 1) * fields[SCRATCH_STRIDE]
    address, ticket = fields[STEPS], count_up(job + 8 * TAKEN, 1)
    while ticket < fields[LAST]:
        while ticket >= _step_at(address).end:
            address += _STEP_BYTES
        step, first = _step_at(address), _step_at(address - _STEP_BYTES).end
        while counted(job + 8 * DONE) < first:
            pass
        if step.operation == PROJECT:
            _project(step, ticket - first)
        elif step.operation == NORM:
            _norm(step, ticket - first)
        elif step.operation == ROUND:
            _round(step, ticket - first)
        elif step.operation == GATE:
            _gate(step, ticket - first)
        elif step.operation == PLACE:
            _place(step, ticket - first)
        else:
            _attend(step, ticket - first, scratch)
        count_up(job + 8 * DONE, 1)
        ticket = count_up(job + 8 * TAKEN, 1)


def _cached(sources: int) -> Any:
    """Numba notices a change to this file alone, or to what a function closes over."""

    def work(job: int) -> None:
        if sources >= 0:
            _work(job)

    return numba.cfunc("void(int64)", cache=True)(work)


work = _cached(sum(zlib.crc32(it.read_bytes()) for it in Path(__file__).parent.glob("*.py")))
"""What each thread runs. Any number of threads may join a job, at any time."""
