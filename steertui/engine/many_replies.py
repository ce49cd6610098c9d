"""Generate all the lanes of many prompts side by side. Each gets the pushes that it would get alone."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from steertui.common.jobs import Job
from steertui.engine import shadow
from steertui.engine.decoding.token_loop import Row, Step, generate
from steertui.engine.lane_rows import LanePushes
from steertui.engine.lanes import STEERED
from steertui.engine.prompts import text_stream
from steertui.engine.record.events import Ending, ReplyStarted
from steertui.engine.record.transcript import Reply
from steertui.engine.sampling import log_softmax
from steertui.model.model import Model
from steertui.steering.pushes import Push
from steertui.steering.state import Setting, SteeringState

_ROWS = 64


@dataclass(frozen=True)
class Schedule:
    """The faders at the start of every reply, and their moves by token."""

    start: SteeringState
    moves: Mapping[int, Mapping[str, Setting]]

    @property
    def needs_shadow(self) -> bool:
        moves = (self.start.settings, *self.moves.values())
        return any(setting.varies for move in moves for setting in move.values())


def batches(model: Model, planned: Sequence[ReplyStarted], schedule: Schedule) -> Iterator[list[ReplyStarted]]:
    """Give the replies that go together. One that may fill the context goes alone, since the longest prompt of a batch
    decides when that is."""
    batch: list[ReplyStarted] = []
    for started in planned:
        length = max(member.longest_prompt() for member in (*batch, started)) + started.options.max_tokens
        rows = (len(batch) + 1) * (len(started.lanes) + schedule.needs_shadow)
        if batch and (rows > _ROWS or rows * length > model.batch_tokens or length > model.context):
            yield batch
            batch = []
        batch.append(started)
    if batch:
        yield batch


class _Draft:
    """One prompt's lanes, which are the rows from `first` on."""

    def __init__(self, started: ReplyStarted, first: int, state: SteeringState, has_shadow: bool) -> None:
        self.started, self.first, self.state = started, first, state
        count = len(started.lanes)
        self.ids: list[list[int]] = [[] for _ in range(count)]
        self.endings: dict[int, Ending] = {}
        self.shadow_row = first + count if has_shadow else None
        self._pushes, self._easer = LanePushes(started), started.easer()

    def rows(self) -> list[Row]:
        follower = [] if self.shadow_row is None else [Row(self.started.prompt_ids, follows=self.first)]
        return [*map(Row, self.started.prompts()), *follower]

    def pushes(self, index: int, move: Mapping[str, Setting]) -> list[Push]:
        if STEERED not in self.endings:
            self.state = self.state.with_settings(move)
        pushing = self.state.with_gains(self.state.gains(self._easer, index))
        return [*self._pushes.under(pushing, self.endings), *([] if self.shadow_row is None else [{}])]

    def add(self, step: Step) -> set[int]:
        """Take in a step, and give the rows that have no more to do."""
        for lane, ids in enumerate(self.ids):
            if self.first + lane in step.tokens:
                ids.append(step.tokens[self.first + lane])
            if self.first + lane in step.ended:
                self.endings[lane] = step.ended[self.first + lane]
        done = {self.first + lane for lane in self.endings}
        if self.shadow_row is None:
            return done
        if STEERED in self.endings:
            return done | {self.shadow_row}
        token, directions = step.tokens[self.first], self.state.directions if step.index else {}
        surprise = shadow.surprise_at(log_softmax(step.output.logits[self.shadow_row]), token)
        self._easer.add(token, surprise, shadow.levels_at(step, self.shadow_row, directions), directions)
        return done

    def finished(self, model: Model) -> Reply:
        texts = [list(map(text_stream(model.chat, self.started).add, ids)) for ids in self.ids]
        return Reply(self.started, self.ids, texts, [self.endings[lane] for lane in range(len(self.ids))])


def generate_batch(model: Model, planned: Sequence[ReplyStarted], schedule: Schedule) -> Job[list[Reply]]:
    """Give replies that have their tokens, texts and endings, but no readings."""
    drafts: list[_Draft] = []
    rows: list[Row] = []
    for started in planned:
        drafts.append(_Draft(started, len(rows), schedule.start, schedule.needs_shadow))
        rows += drafts[-1].rows()

    def steer(index: int) -> list[Push]:
        return [push for draft in drafts for push in draft.pushes(index, schedule.moves.get(index, {}))]

    options = planned[0].options
    meters = {direction.layer for direction in schedule.start.directions.values() if schedule.needs_shadow}
    dropped: set[int] = set()
    chunk = max(model.chunk, 512)  # No chat waits behind this job.
    for step in generate(model, rows, options, steer, chunk, capture=lambda index: meters, dropped=dropped):
        if isinstance(step, Step):
            for draft in drafts:
                dropped |= draft.add(step)
        yield (step.index + 1) / options.max_tokens if isinstance(step, Step) else 0.0
    return [draft.finished(model) for draft in drafts]
