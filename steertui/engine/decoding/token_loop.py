"""Run the token loop. Chat, building, calibration, tuning and verifying all use it, each with its own rows."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass

from steertui.engine.decoding.prefill import prefill, twins_of
from steertui.engine.decoding.prefix_cache import Prefix, PrefixCache
from steertui.engine.decoding.shrinking_batch import ShrinkingBatch
from steertui.engine.options import Options
from steertui.engine.record.events import Ending
from steertui.engine.sampling import Sampler, choose
from steertui.model.backends.interface import Floats, Output
from steertui.model.model import Model
from steertui.steering.pushes import Push


@dataclass(frozen=True)
class Row:
    """One sequence of the batch."""

    prompt: tuple[int, ...]
    follows: int | None = None
    """If this row is a shadow, the number of the earlier row whose tokens it is fed."""
    given: Sequence[int] = ()
    """Tokens to take in place of the row's own choices, for as long as they last."""


@dataclass(frozen=True)
class Step:
    """What one forward pass gave."""

    index: int
    tokens: Mapping[int, int]
    """The token of each row that generated one."""
    chosen: Sequence[int]
    """Each row's own choice. It differs from the row's token only where that was given."""
    output: Output
    penalised: Floats  # [rows, vocabulary], after the penalties
    scores: Floats  # [rows, vocabulary], after the cuts and the draw too
    ended: Mapping[int, Ending]


def generate(
    model: Model,
    rows: Sequence[Row],
    options: Options,
    steer: Callable[[int], Sequence[Push]],
    chunk: int,
    *,
    capture: Callable[[int], Collection[int]] = lambda index: (),
    start: int = 0,
    stride: int = 1,
    prefix: Prefix | None = None,
    prefix_cache: PrefixCache | None = None,
    dropped: Collection[int] = (),
) -> Iterator[Step | float]:
    """Advance all rows in one forward pass for each token. During the prefill, yield the share of it that is done.

    `steer` gives each row's push for the token of an index, and is called just before that token's pass. `capture`
    gives the layers whose output its step should hold. The first `start` given tokens belong to the prefill, and go
    in `stride` at a time. `prefix` holds the start of every prompt already, and `prefix_cache` gets the last row.
    Rows that end stay in the batch, so that a row's rounding never depends on another row's tokens. A row leaves only
    when the caller adds it to `dropped`, between two steps.
    """
    first_pushes = steer(0)
    pushes = first_pushes if options.pushes_prompt else [{}] * len(rows)
    prompts = [row.prompt for row in rows]
    twins = twins_of(prompts, pushes)
    batch, output = yield from prefill(model, prompts, pushes, options, chunk, prefix)
    if options.positions:  # Only the prompt is pushed, so the loop guard has no part in the reply.
        pushes = [{}] * len(rows)
    if prefix_cache:
        prefix_cache.remember(batch, len(rows) - 1, rows[-1].prompt)
    running = ShrinkingBatch(batch, len(rows), model.hidden_size)
    sampler = Sampler(options, prompts)
    sampler.add_tokens([row.given[:start] for row in rows])

    def advance(tokens: Sequence[Sequence[int]], index: int) -> Output:
        nonlocal pushes, twins
        by_position = [steer(index + offset) for offset in range(len(tokens[0]))]
        if options.positions:
            by_position = [[{}] * len(rows)] * len(by_position)
        for pushes in by_position:
            twins = twins_of(twins, pushes)
        output = running.forward(tokens, by_position, capture(index + len(tokens[0]) - 1))
        if prefix_cache:
            prefix_cache.extend(tokens[-1])
        return output

    for at in range(0, start, stride):
        yield at / start
        output = advance([row.given[at : min(at + stride, start)] for row in rows], at + 1)

    room = model.context - max(len(row.prompt) for row in rows)
    live = {number for number, row in enumerate(rows) if row.follows is None}
    fed = [row.prompt[-1] for row in rows]
    for index in range(start, min(options.max_tokens, room)):
        if index > start:
            output = advance([[token] for token in fed], index)
        penalised = sampler.penalise(output.logits, [bool(push) for push in pushes])
        scores = sampler.draw(penalised, index)
        best, finite = choose(scores)
        chosen = [best[twin] for twin in twins]
        tokens: dict[int, int] = {}
        ended: dict[int, Ending] = {}
        for number, row in enumerate(rows):
            if row.follows is not None:
                fed[number] = fed[row.follows]
            elif number in live and not finite[number]:
                ended[number] = "error"
            elif number in live:
                tokens[number] = fed[number] = row.given[index] if index < len(row.given) else chosen[number]
                if fed[number] in model.end_tokens:
                    ended[number] = "end"
                elif index + 1 in (options.max_tokens, room):
                    ended[number] = "limit" if index + 1 == options.max_tokens else "context"
        sampler.add_tokens([[token] for token in fed])
        live -= ended.keys()
        yield Step(index, tokens, chosen, output, penalised, scores, ended)
        live.difference_update(dropped)
        if not live:
            return
        running.drop(dropped)
