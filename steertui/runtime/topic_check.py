"""Notice when a push has taken a finished reply off its message's topic."""

from steertui.common.jobs import Job
from steertui.engine.lanes import STEERED
from steertui.engine.record.transcript import Reply
from steertui.runtime.service_events import TopicChecked
from steertui.scoring import meaning
from steertui.scoring.encoder import load_encoder


def check_topic(reply: Reply) -> Job[TopicChecked]:
    return TopicChecked(reply.id, (yield from _left_topic(reply)))


def _left_topic(reply: Reply) -> Job[bool]:
    """Say whether the plain lane answers the message and the steered one doesn't. A message such as "go on" has no
    topic of its own, and then neither lane answers it."""
    plain = reply.lane_of("plain")
    if plain is None or not reply.used() or not {reply.endings[STEERED], reply.endings[plain]} <= {"end", "limit"}:
        return False
    if not (encoder := (yield from load_encoder())):
        return False
    if meaning.answers(encoder, reply.started.message, reply.thinking_and_answer(STEERED)[1]):
        return False
    yield 0.5
    return meaning.answers(encoder, reply.started.message, reply.thinking_and_answer(plain)[1])
