"""The GPU's kernels, in Triton. Block sizes depend on the model alone, so a token rounds the same in any batch."""

import triton
import triton.language as tl

from steertui.model.fused import matrix, steps

TILE, GROUP, PAGE = (tl.constexpr(it) for it in (matrix.TILE, matrix.GROUP, steps.PAGE))
ROWS = tl.constexpr(16)
"""The fewest that the matrix units take."""


@triton.jit
def norm(
    source: tl.tensor,
    source_stride: int,
    target: tl.tensor,
    target_stride: int,
    weight: tl.tensor,
    epsilon: float,
    WIDTH: tl.constexpr,
    BLOCK: tl.constexpr,
    ADD: tl.constexpr,
) -> None:
    token, index = tl.program_id(0).to(tl.int64), tl.arange(0, BLOCK)
    inside, result = index < WIDTH, target + token * target_stride + index
    x, weights = tl.load(source + token * source_stride + index, inside, 0.0), tl.load(weight + index, inside, 0.0)
    x = x * tl.rsqrt(tl.sum(x * x) / WIDTH + epsilon) * weights
    if ADD:
        x += tl.load(result, inside, 0.0)
    tl.store(result, x, inside)


@triton.jit(do_not_specialize=["tokens"])
def project(
    source: tl.tensor,
    source_stride: int,
    target: tl.tensor,
    target_stride: int,
    values: tl.tensor,
    ranges: tl.tensor,
    bias: tl.tensor,
    tokens: int,
    DEPTH: tl.constexpr,
    BLOCK: tl.constexpr,
    HALVES: tl.constexpr,
    ADD: tl.constexpr,
) -> None:
    """HALVES is 2 where a byte holds two weights."""
    token, tile = tl.program_id(0).to(tl.int64) * ROWS + tl.arange(0, ROWS)[:, None], tl.program_id(1).to(tl.int64)
    column, line = tl.arange(0, TILE)[None, :], tl.arange(0, BLOCK // HALVES)
    per_group: tl.constexpr = GROUP // HALVES
    inputs = source + token * source_stride + (line // per_group * GROUP + line % per_group)[None, :]
    values += tile * (DEPTH // HALVES * TILE) + line[:, None] * TILE + column
    total = tl.zeros((ROWS, TILE), tl.float32)
    for start in range(0, DEPTH, BLOCK):
        stored = tl.load(values + start // HALVES * TILE)
        if ranges is not None:
            group = tile * (DEPTH // GROUP) + start // GROUP + tl.arange(0, BLOCK // GROUP)[:, None]
            step, lowest = (
                tl.load(ranges + 2 * group * TILE + column),
                tl.load(ranges + (2 * group + 1) * TILE + column),
            )
        for half in tl.static_range(HALVES):
            x = tl.load(inputs + start + half * per_group, token < tokens, 0.0)
            if ranges is not None:
                levels = tl.reshape(
                    (stored >> 4 * half) & 15 if HALVES == 2 else stored, (BLOCK // GROUP, per_group, TILE)
                )
                spaced = levels.to(tl.float32) * step.to(tl.float32)[:, None, :] + lowest.to(tl.float32)[:, None, :]
                weights = tl.reshape(spaced, (BLOCK // HALVES, TILE)).to(x.dtype)
            else:
                weights = stored.to(x.dtype)
            total = tl.dot(x, weights, total, input_precision="ieee")
    result = target + token * target_stride + tile * TILE + column
    if bias is not None:
        total += tl.load(bias + tile * TILE + column)
    if ADD:
        total += tl.load(result, token < tokens, 0.0)
    tl.store(result, total, token < tokens)


@triton.jit
def gate(
    source: tl.tensor,
    source_stride: int,
    target: tl.tensor,
    target_stride: int,
    INNER: tl.constexpr,
    BLOCK: tl.constexpr,
    GELU: tl.constexpr,
) -> None:
    token, index = tl.program_id(0).to(tl.int64), tl.program_id(1) * BLOCK + tl.arange(0, BLOCK)
    source += token * source_stride + index
    x, up = tl.load(source, index < INNER, 0.0), tl.load(source + INNER, index < INNER, 0.0)
    gated = x * tl.sigmoid(x * (1.5957691 + 0.07135482 * x * x) if GELU else x) * up
    tl.store(target + token * target_stride + index, gated, index < INNER)


@triton.jit
def _keys(pages: tl.tensor, page: int, offset: int, like: tl.tensor) -> tl.tensor:
    """The values follow them."""
    return tl.multiple_of(tl.load(pages + page).to(like.dtype), 16) + offset


@triton.jit(do_not_specialize=["count", "layer", "pages_stride"])
def place(
    source: tl.tensor,
    source_stride: int,
    queries: tl.tensor,
    queries_stride: int,
    positions: tl.tensor,
    pages: tl.tensor,
    pages_stride: int,
    count: int,
    layer: int,
    query_norm: tl.tensor,
    key_norm: tl.tensor,
    rotations: tl.tensor,
    epsilon: float,
    HEADS: tl.constexpr,
    KV_HEADS: tl.constexpr,
    WIDTH: tl.constexpr,
    WIDE: tl.constexpr,
    BLOCK: tl.constexpr,
) -> None:
    """One head of one token: a query, a key or a value."""
    token, head, index = tl.program_id(0).to(tl.int64), tl.program_id(1), tl.arange(0, BLOCK)
    position, inside, other = tl.load(positions + token), index < WIDTH, (index + WIDTH // 2) % WIDTH
    if position < 0:
        return
    source += token * source_stride + head * WIDTH
    x = tl.load(source + index, inside, 0.0)
    if head < HEADS + KV_HEADS:
        partner = tl.load(source + other, inside, 0.0)
        if query_norm is not None:
            weight, scale = query_norm if head < HEADS else key_norm, tl.rsqrt(tl.sum(x * x) / WIDTH + epsilon)
            x, partner = x * scale * tl.load(weight + index, inside, 0.0), partner * scale * tl.load(weight + other)
        turn = rotations + position * WIDTH + index % (WIDTH // 2)
        x = x * tl.load(turn) + tl.where(index < WIDTH // 2, -partner, partner) * tl.load(turn + WIDTH // 2)
    if head < HEADS:
        tl.store(queries + token * queries_stride + head * WIDE + index, x, inside)
    else:
        offset, slot = (layer * KV_HEADS + (head - HEADS) % KV_HEADS) * (2 * WIDE * PAGE), position % PAGE
        keys = _keys(pages + token // count * pages_stride, position // PAGE, offset, queries)
        as_value = (WIDE + index // TILE * TILE + slot) * PAGE + index % TILE
        tl.store(keys + tl.where(head < HEADS + KV_HEADS, index * PAGE + slot, as_value), x, inside)


@triton.jit(do_not_specialize=["count", "layer", "pages_stride", "window"])
def attend(
    queries: tl.tensor,
    queries_stride: int,
    target: tl.tensor,
    target_stride: int,
    positions: tl.tensor,
    pages: tl.tensor,
    pages_stride: int,
    count: int,
    layer: int,
    window: int,
    scale: float,
    CAP: tl.constexpr,
    MEMBERS: tl.constexpr,
    HEADS: tl.constexpr,
    KV_HEADS: tl.constexpr,
    WIDTH: tl.constexpr,
    WIDE: tl.constexpr,
    BLOCK: tl.constexpr,
) -> None:
    """The queries of one token and key head, a page at a time, with a running softmax."""
    token, kv_head = tl.program_id(0).to(tl.int64), tl.program_id(1)
    member, index, slot = tl.arange(0, MEMBERS)[:, None], tl.arange(0, BLOCK), tl.arange(0, PAGE)
    head, inside = kv_head * (HEADS // KV_HEADS) + member, (member < HEADS // KV_HEADS) & (index < WIDTH)[None, :]
    position = tl.load(positions + token).to(tl.int32)
    if position < 0:
        return
    first = tl.where(window > 0, tl.maximum(0, position + 1 - window), 0)
    query = tl.load(queries + token * queries_stride + head * WIDE + index[None, :], inside, 0.0)
    top, weight = tl.full((MEMBERS,), -float("inf"), tl.float32), tl.zeros((MEMBERS,), tl.float32)
    total = tl.zeros((MEMBERS, BLOCK), tl.float32)
    pages, offset = pages + token // count * pages_stride, (layer * KV_HEADS + kv_head) * (2 * WIDE * PAGE)
    as_values = (WIDE + index[None, :] // TILE * TILE + slot[:, None]) * PAGE + index[None, :] % TILE
    for page in range(first // PAGE, position // PAGE + 1):
        base = _keys(pages, page, offset, queries)
        keys = tl.load(base + index[:, None] * PAGE + slot[None, :], (index < WIDE)[:, None], 0.0)
        values = tl.load(base + as_values, (index < WIDE)[None, :], 0.0)
        scores = tl.dot(query, keys, input_precision="ieee") * scale
        if CAP > 0:
            scores = (2 * tl.sigmoid(2 * scores / CAP) - 1) * CAP
        at = slot[None, :] + page * PAGE
        scores = tl.where((at >= first) & (at <= position), scores, -float("inf"))
        before, top = top, tl.maximum(top, tl.max(scores, 1))
        shares, kept = tl.exp(scores - top[:, None]), tl.exp(before - top)
        weight = weight * kept + tl.sum(shares, 1)
        total = tl.dot(shares.to(values.dtype), values, total * kept[:, None], input_precision="ieee")
    tl.store(target + token * target_stride + head * WIDTH + index[None, :], total / weight[:, None], inside)
