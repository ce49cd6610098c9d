"""Define a direction as a fader holds it and the log records it, and parse its name and layers."""

import re
from typing import Annotated, Literal, TypeAlias

from msgspec import Meta, Struct

from steertui.common.errors import UserError
from steertui.saes.feature import Feature

Verdict: TypeAlias = Literal["works", "no effect found", "untested"]
PROVISIONAL_RANGE = (-2.0, 2.0)


class Part(Struct, frozen=True):
    """A direction at one layer."""

    layer: Annotated[int, Meta(ge=0)]
    class_gap: Annotated[float, Meta(gt=0)]
    midpoint: float
    vector: bytes


class Direction(Struct, frozen=True, tag="direction"):
    name: str
    layer: Annotated[int, Meta(ge=0)]
    class_gap: Annotated[float, Meta(gt=0)]
    midpoint: float
    """Where the point halfway between the two sides' means lies along the vector."""
    range: tuple[float, float]
    """The fluent strengths. An end is 0 if no strength on its side was fluent."""
    poles: tuple[str, str] | None
    """The names of the negative and the positive end."""
    verdict: Verdict
    calibrated: bool
    vector: bytes
    """The unit vector, as little-endian float32."""
    tuned: float | None = None
    """The strength that `steertui tune --save` left on this fader."""
    others: tuple[Part, ...] = ()
    """The same direction at further layers. The meter reads only `layer`."""
    feature: Feature | None = None
    requests: tuple[str, str] | None = None
    """How one would simply ask for the negative and for the positive end."""
    baseline: float | None = None
    """Where unsteered replies lie along the vector, in class gaps from the midpoint. Without it, easing goes by
    surprise alone."""
    eased_range: tuple[float, float] | None = None
    """The strengths that are fluent in the recommended setting's mode."""
    recommended: float | None = None
    """The strength that gave the most good replies."""
    trained: tuple[Part, ...] = ()
    """Pushes at further layers that were trained to go with this one. They are only ever added, never clamped."""
    recommended_as: str = "ease"
    tuned_as: str = "add"
    """These two are the modes that go with the strengths `recommended` and `tuned`, each with any rule after it."""

    @property
    def mode(self) -> str:
        """The mode in which it is calibrated."""
        return self.recommended_as.partition(" ")[0]

    def fluent(self, mode: str = "add") -> tuple[float, float]:
        return self.eased_range if mode == self.mode and self.eased_range else self.range

    def scale(self, mode: str = "add") -> tuple[float, float]:
        """Choose the range by which a fader's track, steps and tint are scaled. Neither end is 0."""
        low, high = self.fluent(mode)
        if mode == self.mode and self.recommended is not None:
            low, high = min(low, self.recommended), max(high, self.recommended)
        return low or -(high or 1.0), high or -(low or -1.0)

    def parts(self) -> tuple[Part, ...]:
        return Part(self.layer, self.class_gap, self.midpoint, self.vector), *self.others, *self.trained

    def fits(self, layer_count: int, hidden_size: int) -> bool:
        """Say whether a model of this shape can take it. A float32 has 4 bytes."""
        return all(part.layer < layer_count and len(part.vector) == 4 * hidden_size for part in self.parts())


def is_name(name: str) -> bool:
    return bool(re.fullmatch(r"\w[\w.-]{0,39}", name))


def checked_name(name: str) -> str:
    """Return a name that is safe as a file name and in NAME=X. Letter case and outer spaces don't count."""
    name = re.sub(r"\s+", "_", name.strip().lower())
    if not is_name(name):
        raise UserError(f"{name!r} can't name a direction. Use 1 to 40 letters, digits, '_', '-' or '.'.")
    return name


def parse_layers(typed: str, count: int, flag: str = "--layer") -> tuple[int, ...]:
    """Parse a choice of layers such as 12, 10-14 or 8,12, for a model that has `count` of them."""
    layers: set[int] = set()
    for stretch in typed.split(","):
        if not (match := re.fullmatch(r"\s*(\d{1,6})\s*(?:[-–]\s*(\d{1,6})\s*)?", stretch)):
            raise UserError(f"{flag} {typed}: give one from 0 to {count - 1}, or several as in 10-14 or 8,12.")
        first, last = sorted((int(match[1]), int(match[2] or match[1])))
        if last >= count:
            raise UserError(f"{flag} {typed}: this model has layers 0 to {count - 1}.")
        layers.update(range(first, last + 1))
    return tuple(sorted(layers))
