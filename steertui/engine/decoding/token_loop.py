"""Run the token loop. Chat, batches, trials and verifying all use it, each with its own groups of lanes."""

from collections.abc import Iterator, Mapping, Sequence

from steertui.engine.decoding.prefill import prefill, twins_of
from steertui.engine.decoding.prefix_cache import Prefix, PrefixCache
from steertui.engine.lane_group import LaneGroup, Row, Step
from steertui.engine.options import Options
from steertui.engine.record.events import Ending
from steertui.model.backends.interface import Floats, RowQuery, TokenQuery
from steertui.model.backends.sampling import sample
from steertui.model.model import Model
from steertui.steering.pushes import Push, for_batch


def generate(
    model: Model,
    groups: Sequence[LaneGroup],
    options: Options,
    chunk: int,
    *,
    prefix: Prefix | None = None,
    prefix_cache: PrefixCache | None = None,
    shrink: bool = False,
    rounding: float | None = None,
) -> Iterator[list[Step] | float]:
    """Advance all rows in one forward pass for each token, and yield the step of each group that isn't done. During the
    prefill, yield its progress.

    `prefix` holds the start of every prompt already, and `prefix_cache` gets the last row. Rows that end stay in the
    batch, so that a row's rounding never depends on another row's tokens, unless `shrink` is set. With `rounding`,
    the steps report each given token that the model wouldn't choose.
    """
    rows = [row for group in groups for row in group.rows]

    def pushes_at(index: int) -> list[Push]:
        """Read the steering state, just before the pass that it acts in."""
        by_row = {row: push for group in groups for row, push in group.pushes(index).items()}
        acts = options.pushes_prompt if index == 0 else not options.positions
        return [by_row[row] if acts else {} for row in rows]

    pushes, prompts = pushes_at(0), [row.prompt for row in rows]
    twins = twins_of(prompts, pushes)

    def take_in(first: int, count: int) -> tuple[list[list[int]], list[list[Push]]]:
        """Prepare the pass that reads `count` tokens of each reply from `first` on."""
        nonlocal twins, pushes
        tokens, by_position = [row.ids[first : first + count] for row in rows], []
        for offset in range(count):
            by_position.append(pushes := pushes_at(first + offset + 1))
            twins = twins_of([(twin, ids[offset]) for twin, ids in zip(twins, tokens, strict=True)], pushes)
        if prefix_cache:
            prefix_cache.extend(tokens[-1])
        return tokens, by_position

    batch, logits = yield from prefill(model, prompts, pushes, options, chunk, prefix)
    if options.positions:  # Only the prompt is pushed, so the loop guard has no part in the reply.
        pushes = [{}] * len(rows)
    if prefix_cache:
        prefix_cache.remember(batch, len(rows) - 1, rows[-1].prompt)

    # A branch starts with the tokens that it keeps. The pass that reads the last of them chooses its first own token.
    start, stride = len(rows[0].ids), groups[0].stride
    read = 0
    while start - read > stride:
        yield read / start
        tokens, by_position = take_in(read, stride)
        batch.forward(tokens, for_batch(by_position, model.hidden_size), logits=False)
        read += stride

    room = model.context - max(map(len, prompts))
    for index in range(start, min(options.max_tokens, room)):
        layers: Mapping[int, Floats] = {}
        if index:
            tokens, by_position = take_in(read, index - read)
            by_layer, read = for_batch(by_position, model.hidden_size), index
            meters = {direction.layer for group in groups for direction in group.meters.values()}
            sampled, layers = batch.step(tokens, by_layer, meters, _query(rows, twins, pushes, options, rounding))
        else:
            sampled = sample(logits, _query(rows, twins, pushes, options, rounding))
        for place, row in enumerate(rows):
            row.add(sampled[place], {layer: hidden[place, -1] for layer, hidden in layers.items()})
        limits: dict[int, Ending] = {room: "context", options.max_tokens: "limit"}
        yield [group.take(index, model.end_tokens, limits.get(index + 1)) for group in groups]
        if not (groups := [group for group in groups if not group.done]):
            return
        if shrink and len(kept := [place for place, row in enumerate(rows) if row.live]) < len(rows):
            batch, rows, twins = batch.fork(kept), [rows[place] for place in kept], [twins[place] for place in kept]


def _query(
    rows: Sequence[Row], twins: Sequence[int], pushes: Sequence[Push], options: Options, rounding: float | None
) -> TokenQuery:
    places = {row: place for place, row in enumerate(rows)}
    queries = [
        RowQuery(
            source=twin,
            follows=places[row.follows] if row.follows else None,
            given=row.given[len(row.ids)] if len(row.ids) < len(row.given) else None,
            prompt=row.prompt if options.repetition_penalty != 1 else (),
            reply=row.ids,
            loop_guard=options.loop_guard if push else 1.0,
            alternatives=row.alternatives if row.live else (),
        )
        for row, twin, push in zip(rows, twins, pushes, strict=True)
    ]
    penalties = options.repetition_penalty, options.frequency_penalty, options.presence_penalty
    return TokenQuery(queries, len(rows[0].ids), options.seed, options.sampling(), *penalties, rounding)
