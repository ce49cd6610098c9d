"""The values that the Python interface gives."""

from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from steertui.api.arguments import StrPath, as_user_errors, checked_path
from steertui.engine.lanes import STEERED
from steertui.engine.record import transcript
from steertui.sessions import export, index, reader
from steertui.steering.state import Setting


@dataclass(frozen=True)
class Direction:
    name: str
    layer: int
    vector: NDArray[np.float32]
    class_gap: float
    range: tuple[float, float]
    verdict: str
    recommended: str | None = None


@dataclass(frozen=True)
class Lane:
    text: str
    thinking: str
    token_ids: list[int]
    ending: str | None


@dataclass(frozen=True)
class Reply:
    session: Path
    message: str
    parent: int | None
    lanes: dict[str, Lane]
    schedule: dict[int, dict[str, float | str]]
    divergence: list[float | None]
    html: str = field(default="", repr=False, compare=False)
    """The lanes, tinted and side by side, as a notebook shows them."""

    def _repr_html_(self) -> str:
        return self.html


@as_user_errors()
def read_session(session: StrPath) -> list[Reply]:
    """List the replies of a session: a file, or any name that `steertui replay` takes. No model is needed."""
    opened = reader.read(index.find(checked_path("session", session)))
    return [reply_of(reply, opened.path) for reply in opened.transcript.replies]


def reply_of(reply: transcript.Reply, session: Path) -> Reply:
    lanes = {}
    for number, lane in enumerate(reply.started.lanes):
        thinking, answer = reply.thinking_and_answer(number)
        lanes[str(lane)] = Lane(answer, thinking, list(reply.ids[number]), reply.endings[number])
    schedule: dict[int, dict[str, float | str]] = {}
    for token, state in reply.schedule:
        active = state.active().items()
        schedule[token] = {
            name: setting.value if setting == Setting(setting.value) else str(setting) for name, setting in active
        }
    readings = map(reply.reading, range(len(reply.ids[STEERED])))
    divergence = [reading.divergence if reading else None for reading in readings]
    return Reply(
        session, reply.started.message, reply.started.parent, lanes, schedule, divergence, export.fragment(reply)
    )
