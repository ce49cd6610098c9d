"""h + gain × strength × class gap × direction, where the gain falls as the trait arrives. `easing.py` computes it."""

from steertui.steering.easing import Easer
from steertui.steering.modes.mode import Mode

EASE = Mode("ease", "ease off", "It adds less as the trait arrives", gain=Easer.gain)
