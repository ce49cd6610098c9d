"""Define what a mode has to say about itself. Everything else about it follows from that."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, TypeAlias

from steertui.steering.direction import Part
from steertui.steering.easing import Easer

if TYPE_CHECKING:  # Parsing a setting must not wait for NumPy.
    from steertui.model.backends.interface import Floats

Target: TypeAlias = Callable[["Floats", float, Part], "Floats | float"]
"""From each position's projection on a direction, the strength and the direction, where that projection is to be."""
Gain: TypeAlias = Callable[[Easer, str, float, int], float]
"""From the reply so far, a fader's name, its strength and a token's index, the factor on that token's strength."""


@dataclass(frozen=True)
class Mode:
    """A kind of push. Each moves a layer's output some amount along the fader's direction.

    Its matched control moves the same amount along a random direction. The log holds its name, its strength and each
    token's gain, from which verifying computes the push again.
    """

    name: str
    title: str
    """A few words for a menu."""
    explanation: str
    """A sentence for the status of a fader that is in this mode."""
    target: Target | None = None
    """Without a target, the amount is the strength in class gaps. A back end then gets the push as a plain array."""
    gain: Gain | None = None
    takes_strength: bool = True
    status: str = ""
    """What a fader's line says in this mode, if not the title."""
