"""Run many groups of lanes side by side, in batches that fit the model. No session is logged."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice

from steertui.common.jobs import Job
from steertui.engine.decoding.token_loop import generate
from steertui.engine.lane_group import LaneGroup, Step
from steertui.engine.options import Options
from steertui.engine.prompts import text_stream
from steertui.engine.record.events import ReplyStarted
from steertui.engine.record.transcript import Reply
from steertui.model.model import Model
from steertui.steering.state import Setting, SteeringState

ROWS = 64
"""The number of rows in a batch that no chat has to wait behind."""


def split(model: Model, groups: Iterable[LaneGroup], options: Options, rows: int) -> Iterator[list[LaneGroup]]:
    """Yield batches of at most `rows` rows whose cache fits. A group that may fill the context goes alone, since a
    batch's longest prompt decides when that is."""
    batch: list[LaneGroup] = []
    for group in groups:
        prompts = [row.prompt for member in (*batch, group) for row in member.rows]
        length = max(map(len, prompts)) + options.max_tokens
        too_many = len(prompts) > min(rows, model.max_rows) or len(prompts) * length > model.batch_tokens
        if batch and (too_many or length > model.context):
            yield batch
            batch = []
        batch.append(group)
    if batch:
        yield batch


def run(
    model: Model,
    batch: Sequence[LaneGroup],
    options: Options,
    chunk: int,
    on_step: Callable[[LaneGroup, Step], None] = lambda group, step: None,
) -> Job[None]:
    """Run a batch to its end. `on_step` may end a lane early."""
    going = batch
    for steps in generate(model, batch, options, chunk, shrink=True):
        if isinstance(steps, float):
            yield 0.0
            continue
        for group, step in zip(going, steps, strict=True):
            on_step(group, step)
        going = [group for group in going if not group.done]
        yield (steps[0].index + 1) / options.max_tokens


@dataclass(frozen=True)
class Schedule:
    """The faders at the start of every reply, and their moves by token."""

    start: SteeringState
    moves: Mapping[int, Mapping[str, Setting]]

    def state_at(self, index: int) -> SteeringState:
        due = (self.moves[token] for token in sorted(self.moves) if token <= index)
        return self.start.with_settings({name: setting for move in due for name, setting in move.items()})

    @property
    def needs_shadow(self) -> bool:
        return any(setting.varies for move in (self.start.settings, *self.moves.values()) for setting in move.values())


def replies(
    model: Model, planned: Sequence[ReplyStarted], schedule: Schedule
) -> Iterator[tuple[int, Job[list[Reply]]]]:
    """Yield the size and the job of each batch of planned replies. They get tokens, texts and endings, but no
    readings."""
    alternatives, options = 0 if schedule.needs_shadow else None, planned[0].options
    # A group holds its pushes and its last layer outputs, so each is made when its batch is due and dropped after it.
    groups = (LaneGroup.of_reply(started, schedule.state_at, alternatives) for started in planned)

    def finished(group: LaneGroup, started: ReplyStarted) -> Reply:
        texts = [list(map(text_stream(model.chat, started).add, ids)) for ids in group.tokens]
        return Reply(started, group.tokens, texts, [lane.ending for lane in group.lanes])

    def job(batch: Sequence[LaneGroup], plans: Sequence[ReplyStarted]) -> Job[list[Reply]]:
        yield from run(model, batch, options, max(model.chunk, 512))  # No chat waits behind this job.
        return list(map(finished, batch, plans))

    waiting = iter(planned)
    for batch in split(model, groups, options, ROWS):
        yield len(batch), job(batch, list(islice(waiting, len(batch))))
