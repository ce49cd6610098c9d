"""h + strength × class gap × direction: activation addition (Turner et al., 2023; Rimsky et al., 2024)."""

from steertui.steering.modes.mode import Mode

ADD = Mode("add", "add steadily", "Every token gets the whole strength")
