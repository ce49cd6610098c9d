"""Define the lanes of a reply. The token loop, the log, the screen, the desk and the exports all go by this list."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, TypeAlias

from msgspec import Struct

from steertui.common.errors import unknown
from steertui.common.text import signed

PushKind: TypeAlias = Literal["directions", "random", "none"]


@dataclass(frozen=True)
class LaneKind:
    push: PushKind
    """A random push has the size of the push in the nearest lane before it that gets the directions."""
    title: str
    caption: str
    """A few words that stand beside the title."""
    explanation: str = ""
    """What the lane's pane says while there is no reply."""
    asks: bool = False
    """Whether its message ends in a plain request for what the faders push toward."""
    usual: bool = True
    """Whether a reply has the lane unless the user chooses otherwise."""


KINDS = {
    "steered": LaneKind("directions", "Steered", "what the visitor sees"),
    "control": LaneKind(
        "random",
        "Random control",
        "a push of the same size",
        "Any big push changes a reply. So here the same reply gets a push of the same size in a random direction."
        "\n\nIf only the chat turns, the direction is the likely cause.",
    ),
    "plain": LaneKind("none", "Plain", "no push", "The same reply with no push at all."),
    "asked": LaneKind(
        "none",
        "Simply asked",
        "no push, and a plain request",
        "No push, but the message asks in plain words for what the faders are set to when you send it.",
        asks=True,
        usual=False,
    ),
}
_ALWAYS = ("steered", "control")
STEERED = 0
"""The number of the lane that the chat goes on from. Every other lane is a side lane."""


class Lane(Struct, frozen=True, omit_defaults=True):
    kind: str
    strength: float | None = None
    """In a sweep, the swept direction's strength in this lane."""

    @property
    def definition(self) -> LaneKind:
        return KINDS[self.kind]

    def __str__(self) -> str:
        return self.kind if self.strength is None else f"{self.kind} {signed(self.strength)}"


def chosen_kinds(names: Sequence[str] | None) -> tuple[str, ...]:
    """List the kinds that these names choose, in the order of `KINDS`. None chooses the usual ones."""
    if names is None:
        return tuple(name for name, kind in KINDS.items() if kind.usual)
    for name in names:
        if name not in KINDS:
            raise unknown("lane", name, KINDS)
    return tuple(name for name in KINDS if name in names or name in _ALWAYS)


def parse(typed: str | Sequence[str]) -> tuple[str, ...]:
    """Read a choice such as `steered,control,asked`, or a list of those names."""
    text = typed if isinstance(typed, str) else ",".join(typed)
    return chosen_kinds(text.lower().replace(",", " ").split())


def of_reply(names: Sequence[str] | None) -> tuple[Lane, ...]:
    return tuple(map(Lane, chosen_kinds(names)))


def of_sweep(strengths: tuple[float, ...]) -> tuple[Lane, ...]:
    return tuple(Lane(kind, strength) for strength in strengths for kind in ("steered", "control"))


def side_kinds() -> list[str]:
    return list(KINDS)[STEERED + 1 :]


def well_formed(lanes: tuple[Lane, ...], sweep: bool) -> bool:
    """Say whether a log's lanes can be shown: those of a sweep, or the steered lane and then known side lanes."""
    if sweep:
        return lanes == of_sweep(tuple(lane.strength or 0.0 for lane in lanes[::2]))
    return lanes[STEERED] == Lane("steered") and len(set(lanes)) == len(lanes) and set(lanes) <= set(map(Lane, KINDS))
