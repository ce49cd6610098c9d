"""Choose the colour that shows how a token was steered, on the screen and in exported pages."""

import itertools
import zlib

from steertui.engine.record.transcript import Reply
from steertui.steering.fader import Fader
from steertui.steering.state import Setting

NEUTRAL = "#8b93a7"
"""The colour of the random control, which has no direction of its own."""

_SHIPPED = {
    "joy": "#f2b705",
    "french": "#4c8dff",
    "chinese": "#f0524f",
    "pirate": "#14b8a6",
    "poetic": "#b57bff",
    "formal": "#38b6e8",
    "code": "#52c452",
    "golden_gate": "#ff7f32",
    "python": "#f262b0",
    "pytorch": "#d9925a",
    "numpy": "#7f86ff",
    "matplotlib": "#a3c412",
    "stl": "#2fcf96",
}
_OTHERS = ("#f262b0", "#a3c412", "#7f86ff", "#d9925a", "#2fcf96", "#dc6ff0")


def colour(name: str) -> str:
    return _SHIPPED.get(name) or _OTHERS[zlib.crc32(name.encode()) % len(_OTHERS)]


def reach_at(reply: Reply, index: int, name: str, setting: Setting) -> float:
    """Say how far the push on one token went, after its gain. The end of the fader's fluent range is 1."""
    return Fader(reply.state_at(index).directions[name], setting).reach * reply.gains_at(index).get(name, 1.0)


def tint(reply: Reply, lane: int, index: int) -> tuple[str, float] | None:
    """Choose the colour of the strongest push on a token, and its opacity."""
    push = push_kind(reply, lane, index)
    if push == "none" or not (active := reply.active_at(index, lane)):
        return None
    reach, name = max((reach_at(reply, index, name, setting), name) for name, setting in active.items())
    return colour(name) if push == "directions" else NEUTRAL, 0.1 + 0.25 * round(min(1.0, reach), 1)


def push_kind(reply: Reply, lane: int, index: int) -> str:
    """Name the kind of push that a lane's token got. Before a branch, every lane has the steered lane's tokens."""
    return reply.started.lanes[lane].definition.push if index >= reply.first else "directions"


def css(shade: tuple[str, float]) -> str:
    """Write a colour and its opacity as #rrggbbaa."""
    return f"{shade[0]}{round(255 * shade[1]):02x}"


def runs(reply: Reply, lane: int, count: int) -> list[tuple[int, int]]:
    """Split the first `count` tokens of a lane into runs, wherever their push changes."""
    count = min(count, len(reply.ids[lane]))
    edges = {0, 1, reply.first, count, *(index for index, _ in reply.schedule)}
    if any(setting.varies for _, state in reply.schedule for setting in state.settings.values()):
        tokens = reply.tokens
        edges |= {index for index in range(1, count) if tokens[index].gains != tokens[index - 1].gains}
    return list(itertools.pairwise(sorted(edge for edge in edges if edge <= count)))
