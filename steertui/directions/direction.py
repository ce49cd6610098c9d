"""A direction as a fader holds it, and as the log records it."""

import re
from typing import Annotated, Literal, TypeAlias

from msgspec import Meta, Struct

from steertui.errors import UserError

Verdict: TypeAlias = Literal["works", "no effect found", "untested"]

PROVISIONAL_RANGE = (-2.0, 2.0)


class Direction(Struct, frozen=True, tag="direction"):
    name: str
    layer: Annotated[int, Meta(ge=0)]
    class_gap: Annotated[float, Meta(gt=0)]
    midpoint: float
    """Where the point halfway between the two sides' means lies along the vector."""
    range: tuple[float, float]
    """The fluent strengths."""
    poles: tuple[str, str] | None
    """The names of the negative and the positive end."""
    verdict: Verdict
    calibrated: bool
    vector: bytes
    """Unit length, little-endian float32."""
    tuned: float | None = None
    """The strength that `steertui tune --save` left on this fader."""


def checked_name(name: str) -> str:
    """A name that is safe as a file name and in NAME=X. Letter case and outer spaces don't count."""
    name = re.sub(r"\s+", "_", name.strip().lower())
    if not re.fullmatch(r"\w[\w.-]{0,39}", name):
        raise UserError(f"{name!r} can't name a direction. Use 1 to 40 letters, digits, '_', '-' or '.'.")
    return name
