"""Generate one reply, and turn the loop's steps into events."""

import time
from collections.abc import Callable, Iterator

from steertui.engine import logprobs
from steertui.engine.decoding.prefix_cache import Prefix, PrefixCache
from steertui.engine.decoding.token_loop import generate
from steertui.engine.lane_group import LaneGroup
from steertui.engine.prompts import text_stream
from steertui.engine.record.events import Event, LaneEnded, ReplyStarted, StateChanged, TokenGenerated, packed
from steertui.engine.record.transcript import Transcript
from steertui.engine.shadow import ALTERNATIVES, logged_reading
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

    During the prefill, yield its progress. After each token, yield None.
    """
    reply = transcript.replies[-1]
    started, began = reply.started, time.monotonic()
    logged: SteeringState | None = None

    def state_at(index: int) -> SteeringState:
        nonlocal logged
        # A sweep keeps its first state. A prompt that was scored has fixed the first token's.
        fixed = index < reply.first or (logged is not None and (started.sweep or index == 0))
        if not fixed and (state := read_state(index)) != logged:
            for name, direction in state.directions.items():
                if transcript.directions.get(name) != direction:
                    emit(direction)
            emit(StateChanged(index, dict(state.settings)))
            logged = state
        return reply.state_at(index)

    if started.scores_prompt:
        emit((yield from logprobs.score_prompt(model, started, state_at(0), prefix_cache)))
        prefix = prefix_cache.recall(started.options.unpushed_start(started.prompt_ids))
        yield 1.0

    easer, streams = started.easer(), [_stream(model, started, ids) for ids in reply.ids]
    for index in range(reply.first):
        reply.ease_by(easer, index)
    kept_gains = list(map(reply.gains_at, range(reply.first)))
    group = LaneGroup.of_reply(started, state_at, ALTERNATIVES, easer, reply.ids, kept_gains)
    reuse = prefix_cache if model.backend.shares_cache and not started.sweep else None
    for steps in generate(model, [group], started.options, started.chunk, prefix=prefix, prefix_cache=reuse):
        if isinstance(steps, float):
            yield steps
            continue
        (step,) = steps
        if step.tokens:
            ids = tuple(step.tokens.get(lane) for lane in range(len(streams)))
            pairs = zip(streams, ids, strict=True)
            texts = tuple("" if token is None else stream.add(token) for stream, token in pairs)
            ms = int((time.monotonic() - began) * 1000)
            reading, by_lane = packed(logged_reading(model, reply, step)), logprobs.of_step(started, step)
            emit(TokenGenerated(step.index, ms, ids, texts, reading, step.gains or None, by_lane))
        for lane, reason in step.ended.items():
            emit(LaneEnded(lane, reason))
        yield None


def _stream(model: Model, started: ReplyStarted, kept: list[int]) -> TextStream:
    stream = text_stream(model.chat, started)
    for token in kept:
        stream.add(token)
    return stream
