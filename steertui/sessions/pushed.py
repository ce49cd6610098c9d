"""Say which settings have pushed a reply, for the terminal and the pages."""

from steertui.engine.lanes import STEERED, Lane
from steertui.engine.record.transcript import Reply
from steertui.steering.state import Setting


def settings_in_turn(reply: Reply, count: int | None = None) -> dict[str, list[Setting | None]]:
    """List each fader's settings over the steered lane's first `count` tokens. None stands for no push."""
    first, count = 0 if reply.started.options.pushes_prompt else 1, len(reply.ids[STEERED][:count])
    starts = sorted({max(first, index) for index, _ in reply.acting_schedule()})
    active = [reply.state_at(start).active() for start in starts if start < count]
    return {name: [settings.get(name) for settings in active] for name in sorted(set().union(*active))}


def caption(reply: Reply, lane: Lane) -> str:
    """Choose the words beside a lane's title. A control claims a push only once there has been one."""
    is_unpushed = lane.definition.push == "random" and not settings_in_turn(reply)
    return "no push yet, so the same" if is_unpushed else reply.started.caption(lane)
