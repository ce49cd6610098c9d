"""The kernels. Numba compiles them for this processor on their first import, and keeps the result on disk.

A job is a table of operations (`op`), each cut into tasks. Threads take the next task as they come free, and a task
starts once all those of earlier operations are done. Everything is passed by address, with strides in bytes.
"""

import zlib
from pathlib import Path
from typing import Any

import numba
import numpy as np

from steertui.model.backends.fused.intrinsics import atomic_add, atomic_load, exp2, floats, int8s, int32s, int64s, store
from steertui.model.backends.fused.matmul import MOST_ROWS, ROUNDED_BYTES, multiply
from steertui.model.backends.fused.matrix import FLOAT32, GROUP, TILE
from steertui.model.backends.fused.operations import PAGE

NORM, ROUND, PROJECT, GATE, PLACE, ATTEND = range(6)
TOKENS_PER_TASK = 64
_PREFETCH_BYTES = 6144
"""How far ahead weights are prefetched. From 4 to 8 kB is fastest, and half again as fast as no prefetching."""

_INTEGERS = (
    *("opcode", "end", "tokens", "source", "source_stride", "target", "target_stride", "add", "width", "kind"),
    *("weights", "weights_stride", "ranges", "ranges_stride", "bias", "tiles", "gelu"),
    *("count", "heads", "kv_heads", "head_dim", "window", "query_norm", "key_norm", "rope", "positions", "queries"),
    *("pages", "pages_stride", "page_offset"),
)
FIELDS = dict.fromkeys(_INTEGERS, "i8") | dict.fromkeys(("epsilon", "scale", "cap", "gain"), "f4")
OPERATION = np.dtype(list(FIELDS.items()), align=True)
_OPERATION_BYTES = OPERATION.itemsize
# These are the indices of a job's 64-bit words. The counters TAKEN and DONE have a cache line each.
TABLE, LAST, SCRATCH, SCRATCH_STRIDE, THREADS, TAKEN, DONE, JOB_WORDS = 0, 1, 2, 3, 4, 16, 32, 48

_OPERATION_TYPE = numba.from_dtype(OPERATION)
_F = np.float32


def _compiled(function: Any, **options: Any) -> Any:
    return numba.njit(error_model="numpy", no_cpython_wrapper=True, no_cfunc_wrapper=True, **options)(function)


def _summing(function: Any) -> Any:
    """Compile a function with vectorized sums. Their order then depends on their length, and on nothing else."""
    return _compiled(function, fastmath={"reassoc"})


@numba.extending.intrinsic
def _operation_at(context: Any, address: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.inttoptr(values[0], context.get_value_type(_OPERATION_TYPE))

    return _OPERATION_TYPE(numba.int64), generate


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
    """Compute exp within float32's rounding, in a form that vectorizes: a whole power of 2 times a Taylor series."""
    bounded = min(max(power, _F(-60)), _F(60))
    whole = np.floor(bounded * _F(1.442695) + _F(0.5))
    x = bounded - whole * _F(0.693359375) + whole * _F(2.12194440e-4)
    series = _F(1 / 24) + x * (_F(1 / 120) + x * (_F(1 / 720) + x * _F(1 / 5040)))
    series = _F(1) + x * (_F(1) + x * (_F(1 / 2) + x * (_F(1 / 6) + x * series)))
    return series * exp2(np.int32(whole)) if power == power else power  # A NaN carries through.


@_compiled
def _multiply(operands: Any) -> None:
    multiply(operands)


@_compiled
def _norm(op: Any, token: int) -> None:
    source, target = floats(op.source + token * op.source_stride), floats(op.target + token * op.target_stride)
    weights, scale, add = floats(op.weights), _norm_scale(source, op.width, op.epsilon), op.add
    for index in range(op.width):
        target[index] = source[index] * scale * weights[index] + (target[index] if add else _F(0))


@_compiled
def _round(op: Any, token: int) -> None:
    """Store each group of inputs as integers up to 127, followed by their scale and their sum times that scale.

    For AVX2, two 16-bit sums follow: -8 times the first two of each four integers, and -8 times the other two.
    """
    for group in range(op.width // GROUP):
        address = op.source + token * op.source_stride + 4 * GROUP * group
        source, target = floats(address), op.target + token * op.target_stride + ROUNDED_BYTES * group
        largest = np.int32(0)
        for index in range(GROUP):  # Magnitudes sort as their bits do, and so a NaN carries through.
            largest = max(largest, np.int32(int32s(address)[index] & 0x7FFFFFFF))
        int32s(target + GROUP)[0] = largest
        scale = floats(target + GROUP)[0] / _F(127) + _F(1e-30)
        inverse = _F(1) / scale
        total = second = np.int32(0)
        for index in range(GROUP):
            level = np.int32(np.rint(source[index] * inverse))
            int8s(target)[index] = level
            total = np.int32(total + level)
            second = np.int32(second + (level if index & 2 else np.int32(0)))
        int32s(target + GROUP)[2] = (-8 * (total - second) & 0xFFFF) | (-8 * second << 16)
        floats(target + GROUP)[0], floats(target + GROUP)[1] = scale, scale * _F(total)


@_compiled
def _project(op: Any, task: int) -> None:
    """Multiply some tokens by one of `count` spans of the tiles. The first spans are long, so that they are read in
    one stream. The last are short, so that the threads end together."""
    left = op.count - task % op.count  # This span and those after it.
    first = task // op.count * TOKENS_PER_TASK
    start, stop = op.tiles * (left - 1) ** 2 // op.count**2, op.tiles * left**2 // op.count**2
    for tile in range(op.tiles - stop, op.tiles - start):
        values, ranges = op.weights + tile * op.weights_stride, op.ranges + tile * op.ranges_stride
        for token in range(first, min(op.tokens, first + TOKENS_PER_TASK), MOST_ROWS):
            rows = min(MOST_ROWS, op.tokens - token)
            source = op.source + token * op.source_stride
            target = op.target + token * op.target_stride + 4 * TILE * tile
            buffers = (source, op.source_stride, target, op.target_stride, op.add)
            _multiply((op.kind, rows, values, ranges, values + _PREFETCH_BYTES, op.width, *buffers))
            for row in range(rows if op.bias else 0):
                for index in range(TILE):
                    floats(target + row * op.target_stride)[index] += floats(op.bias)[tile * TILE + index]


@_compiled
def _gate(op: Any, token: int) -> None:
    source, target = floats(op.source + token * op.source_stride), floats(op.target + token * op.target_stride)
    # GELU's tanh form is x × sigmoid(a cubic of x), as SiLU is x × sigmoid(x).
    linear, cubic = _F(1.5957691 if op.gelu else 1), _F(0.07135482 if op.gelu else 0)
    width, gain = op.width, op.gain
    for index in range(width):
        x = source[index]
        target[index] = x / (_F(1) + _exp(-x * (linear + cubic * x * x))) * source[width + index] * gain


@_compiled
def _rotate(op: Any, address: int, norm: int, position: int) -> None:
    """Apply the norm, if there is one, and then RoPE to the head at `address`, in place."""
    head, rope = floats(address), floats(op.rope + 4 * position * op.head_dim)
    half = op.head_dim // 2
    if norm:
        scale = _norm_scale(head, op.head_dim, op.epsilon)
        for index in range(op.head_dim):
            head[index] = head[index] * scale * floats(norm)[index]
    for index in range(half):
        first, second, cos, sin = head[index], head[half + index], rope[index], rope[half + index]
        head[index], head[half + index] = first * cos - second * sin, second * cos + first * sin


@_compiled
def _sizes(op: Any) -> tuple[int, int, int]:
    """Return the number of query heads for each key head, the padded head_dim, and the bytes of a cached number."""
    return op.heads // op.kv_heads, -(-op.head_dim // TILE) * TILE, 4 if op.kind == FLOAT32 else 2


@_compiled
def _keys(op: Any, row: int, kv_head: int, page: int) -> int:
    """Compute the address of a head's keys in a page. Its values follow them."""
    _, padded_dim, itemsize = _sizes(op)
    address: int = int64s(op.pages + row * op.pages_stride)[page]
    return address + int(op.page_offset + kv_head * 2 * padded_dim * PAGE * itemsize)


@_compiled
def _place(op: Any, task: int) -> None:
    """Rotate one token's queries and key for one key head, and put the key and the value in the cache. Queries are
    laid out [row, key head, position, group, head_dim], so that those of one key head are neighbours."""
    kv_head, token = task // op.tokens, task % op.tokens
    position, row, head_dim = int64s(op.positions)[token], token // op.count, op.head_dim
    if position < 0:
        return
    group, padded_dim, itemsize = _sizes(op)
    source = op.source + token * op.source_stride
    for member in range(group):
        head = source + 4 * head_dim * (kv_head * group + member)
        _rotate(op, head, op.query_norm, position)
        query = ((row * op.kv_heads + kv_head) * op.count + token % op.count) * group + member
        for index in range(head_dim):
            floats(op.queries)[query * padded_dim + index] = floats(head)[index]
    key = source + 4 * head_dim * (op.heads + kv_head)
    _rotate(op, key, op.key_norm, position)
    keys, slot = _keys(op, row, kv_head, position // PAGE), position % PAGE
    for index in range(head_dim):
        store(op.kind, keys + itemsize * (index * PAGE + slot), floats(key)[index])
        value_index = (padded_dim + index // TILE * TILE + slot) * PAGE + index % TILE
        store(op.kind, keys + itemsize * value_index, floats(key)[op.kv_heads * head_dim + index])


@_compiled
def _softmax(op: Any, scores: int, length: int, position: int) -> None:
    """Turn `length` scores into weights that sum to 1 over the positions that the query at `position` sees."""
    first = max(0, position + 1 - op.window) if op.window else 0
    end = max(0, position + 1)
    seen, count = floats(scores + 4 * first), end - first
    scale, cap = op.scale, op.cap
    for index in range(count if cap else 0):
        seen[index] = (_F(1) - _F(2) / (_F(1) + _exp(_F(2) * seen[index] * scale / cap))) * cap / scale
    top = _largest(seen, count)
    for index in range(count):
        seen[index] = _exp((seen[index] - top) * scale)
    inverse_sum = _F(1) / _sum(seen, count)
    for index in range(count):
        seen[index] *= inverse_sum
    for index in range(first):
        floats(scores)[index] = 0
    for index in range(end, length):
        floats(scores)[index] = 0


@_compiled
def _attend(op: Any, task: int, scratch: int) -> None:
    """Attend with up to MOST_ROWS queries of one row and key head. Rows are neighbours in the order of the tasks, so
    pages that they share are read once. `scratch` holds the mixed values, and then the scores."""
    group, padded_dim, itemsize = _sizes(op)
    blocks, rows = -(-op.count * group // MOST_ROWS), op.tokens // op.count
    kv_head, row, first = task // (blocks * rows), task // blocks % rows, task % blocks * MOST_ROWS
    count = min(MOST_ROWS, op.count * group - first)
    positions = int64s(op.positions + 8 * row * op.count)
    start = max(0, positions[first // group] + 1 - op.window) // PAGE if op.window else 0
    stop = max(0, positions[(first + count - 1) // group] // PAGE + 1)
    queries = op.queries + 4 * padded_dim * ((row * op.kv_heads + kv_head) * op.count * group + first)
    scores, stride = scratch + 4 * padded_dim * MOST_ROWS, 4 * PAGE * (stop - start) + 64
    to_values = padded_dim * PAGE * itemsize
    for page in range(start, stop):
        upcoming = _keys(op, row, kv_head, page + 1) if page + 1 < stop else _keys(op, row, kv_head, start) + to_values
        keys, target = _keys(op, row, kv_head, page), scores + 4 * PAGE * (page - start)
        _multiply((op.kind, count, keys, 0, upcoming, padded_dim, queries, 4 * padded_dim, target, stride, 0))
    for query in range(count):
        _softmax(op, scores + query * stride, PAGE * (stop - start), positions[(first + query) // group] - PAGE * start)
    for index in range(padded_dim * MOST_ROWS):
        floats(scratch)[index] = 0
    for page in range(start, stop):
        keys, upcoming = _keys(op, row, kv_head, page), _keys(op, row, kv_head, min(page + 1, stop - 1))
        for column in range(0, padded_dim, TILE):
            offset = to_values + column * PAGE * itemsize
            buffers = (scores + 4 * PAGE * (page - start), stride, scratch + 4 * column, 4 * padded_dim, 1)
            _multiply((op.kind, count, keys + offset, 0, upcoming + offset, PAGE, *buffers))
    for query in range(count):
        token, head = row * op.count + (first + query) // group, kv_head * group + (first + query) % group
        target = op.target + token * op.target_stride + 4 * head * op.head_dim
        for index in range(op.head_dim):
            floats(target)[index] = floats(scratch)[query * padded_dim + index] * op.gain


@_compiled
def _work(job: int) -> None:
    fields = int64s(job)
    scratch = fields[SCRATCH] + atomic_add(job + 8 * THREADS, 1) * fields[SCRATCH_STRIDE]
    address, ticket = fields[TABLE], atomic_add(job + 8 * TAKEN, 1)
    while ticket < fields[LAST]:
        while ticket >= _operation_at(address).end:
            address += _OPERATION_BYTES
        op, first = _operation_at(address), _operation_at(address - _OPERATION_BYTES).end
        while atomic_load(job + 8 * DONE) < first:
            pass
        if op.opcode == PROJECT:
            _project(op, ticket - first)
        elif op.opcode == NORM:
            _norm(op, ticket - first)
        elif op.opcode == ROUND:
            _round(op, ticket - first)
        elif op.opcode == GATE:
            _gate(op, ticket - first)
        elif op.opcode == PLACE:
            _place(op, ticket - first)
        else:
            _attend(op, ticket - first, scratch)
        atomic_add(job + 8 * DONE, 1)
        ticket = atomic_add(job + 8 * TAKEN, 1)


def _cached(source_checksum: int) -> Any:
    """Close over a checksum of the sources. Numba's cache notices only changes to this file or to a closure."""

    def work(job: int) -> None:
        if source_checksum >= 0:
            _work(job)

    return numba.cfunc("void(int64)", cache=True)(work)


work = _cached(sum(zlib.crc32(path.read_bytes()) for path in Path(__file__).parent.glob("*.py")))
"""The function that each thread runs. Any number of threads may join a job, at any time."""
