"""Ask a session's prompts again, on the same schedule, of whatever model is loaded."""

from collections.abc import Iterator

from steertui.engine.record.transcript import Transcript
from steertui.engine.requests import MessageRequest, ReplySweep
from steertui.steering.state import Setting


def requests(transcript: Transcript) -> Iterator[MessageRequest]:
    """Yield a request for each reply, in order, so that replies keep their numbers.

    Another model has other tokens, so a branch is generated from its start, under its whole schedule.
    """
    names = sorted({name for reply in transcript.replies for name in reply.used()})
    for reply in transcript.replies:
        started = reply.started
        moves = {
            index: {name: state.active().get(name, Setting()) for name in names}
            for index, state in reply.acting_schedule()
        }
        strengths = tuple(lane.strength or 0.0 for lane in started.lanes if lane.kind == "steered")
        sweep = ReplySweep(started.sweep, strengths) if started.sweep else None
        options = started.requested_options()
        yield MessageRequest(started.message, options, started.parent, moves, sweep, started.history, started.tool_chat)
