"""Generate one reply, and turn the loop's steps into events."""

import time
from collections.abc import Callable, Iterator

from steertui.engine import logprobs
from steertui.engine.decoding.prefix_cache import Prefix, PrefixCache
from steertui.engine.decoding.token_loop import Step
from steertui.engine.lane_rows import run_lanes
from steertui.engine.prompts import text_stream
from steertui.engine.record.events import Event, LaneEnded, ReplyStarted, StateChanged, TokenGenerated, packed
from steertui.engine.record.transcript import Transcript
from steertui.engine.shadow import take_reading
from steertui.model.chat.chat_format import TextStream
from steertui.model.model import Model
from steertui.steering.state import SteeringState


def generate_reply(
    model: Model,
    transcript: Transcript,
    read_state: Callable[[int], SteeringState],
    emit: Callable[[Event], None],
    prefix: Prefix | None,
    prefix_cache: PrefixCache,
) -> Iterator[float | None]:
    """Generate the transcript's last reply, pausing after each pass. `emit` must apply events to the transcript.

    During the prefill, yield the share of it that is done. After each token, yield None.
    """
    reply = transcript.replies[-1]
    if not reply.started.markers:  # A branch of an earlier release's reply goes on as that began.
        model = model.ending_at_each_message()
    began = time.monotonic()
    logged: SteeringState | None = None
    easer = reply.started.easer()
    shares: dict[str, float] = {}
    for index in range(reply.first):
        reply.ease_by(easer, index)

    def state_at(index: int) -> SteeringState:
        nonlocal logged, shares
        if index < reply.first:
            return reply.pushing_at(index)
        # A sweep keeps its first state, and side lanes keep the steered lane's last. A prompt that was scored has
        # fixed the first token's.
        frozen = logged is not None and (reply.started.sweep or not reply.generating or index == 0)
        if not frozen and (state := read_state(index)) != logged:
            for name, direction in state.directions.items():
                if transcript.directions.get(name) != direction:
                    emit(direction)
            emit(StateChanged(index, dict(state.settings)))
            logged = state
        shares = {} if reply.started.sweep else reply.state_at(index).gains(easer, index)
        return reply.state_at(index).with_gains(shares)

    if reply.started.scores_prompt:
        emit((yield from logprobs.score_prompt(model, reply.started, state_at(0), prefix_cache)))
        prefix = prefix_cache.recall(reply.started.options.unpushed_start(reply.started.prompt_ids))
        yield 1.0

    streams = [_stream(model, reply.started, ids) for ids in reply.ids]
    steps = run_lanes(model, reply.started, state_at, [tuple(ids) for ids in reply.ids], prefix, prefix_cache)
    while not all(reply.endings):
        step = next(steps)
        if not isinstance(step, Step):
            yield step
            continue
        if step.tokens:
            ids = tuple(step.tokens.get(lane) for lane in range(len(streams)))
            pairs = zip(streams, ids, strict=True)
            texts = tuple("" if token is None else stream.add(token) for stream, token in pairs)
            ms = int((time.monotonic() - began) * 1000)
            reading, by_lane = packed(take_reading(model, reply, step)), logprobs.of_step(reply.started, step)
            emit(TokenGenerated(step.index, ms, ids, texts, reading, shares or None, by_lane))
        for lane, reason in step.ended.items():
            emit(LaneEnded(lane, reason))
        reply.ease_by(easer, step.index)
        yield None


def _stream(model: Model, started: ReplyStarted, kept: list[int]) -> TextStream:
    stream = text_stream(model.chat, started)
    for token in kept:
        stream.add(token)
    return stream
