"""How far a fader's direction has come."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class BuildStatus:
    name: str
    stage: Literal["waiting", "building", "calibrating", "held", "ready", "failed"]
    """The stages `building` and `calibrating` last only while that work goes on. When it is paused, the fader is
    `waiting` or `ready` again. The stage `held` means that another direction is waiting for the fader to be at 0."""
    progress: float = 0.0
    problem: str = ""
