"""h · direction = midpoint + strength × class gap: clamping, as Templeton et al. (2024) do to a feature."""

from steertui.steering.modes.mode import Mode

CLAMP = Mode(
    "clamp",
    "clamp at level",
    "It is held at this level, whatever the text",
    target=lambda projection, strength, part: part.midpoint + strength * part.class_gap,
    status="trait held",
)
