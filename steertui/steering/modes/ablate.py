"""h · direction = 0: directional ablation (Arditi et al., 2024)."""

from steertui.steering.modes.mode import Mode

ABLATE = Mode(
    "ablate",
    "ablate",
    "The model's own use of the trait is taken out",
    target=lambda projection, strength, part: 0.0,
    takes_strength=False,
    status="trait removed",
)
