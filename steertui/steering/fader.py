"""Decide a fader's scale, its steps, and what a move by hand does to it. The terminal and the desk both go by this."""

from dataclasses import dataclass

from msgspec import structs

from steertui.common.errors import UserError
from steertui.steering import fader_steps
from steertui.steering.direction import PROVISIONAL_RANGE, Direction
from steertui.steering.modes import MODES
from steertui.steering.state import LIMIT, Setting, SteeringState, moving_mode

OVERHANG = 1.3
"""A track reaches this many times as far as the fluent range."""


@dataclass(frozen=True)
class Fader:
    direction: Direction | None
    setting: Setting

    @classmethod
    def of(cls, state: SteeringState, name: str) -> "Fader":
        return cls(state.directions.get(name), state.setting(name))

    @property
    def mode(self) -> str:
        """The mode that a move by hand leads to, and which the scale is therefore of."""
        return moving_mode(self.direction, self.setting)

    @property
    def fluent(self) -> fader_steps.Range:
        return self.direction.fluent(self.mode) if self.direction else PROVISIONAL_RANGE

    @property
    def scale(self) -> fader_steps.Range:
        return self.direction.scale(self.mode) if self.direction else PROVISIONAL_RANGE

    @property
    def value(self) -> float:
        """Where the knob stands."""
        return self.setting.value if self.setting.definition.takes_strength else 0.0

    @property
    def reach(self) -> float:
        """How strong the push looks, where 1 is the end of the fluent range. A mode with a target acts even at 0."""
        if not self.setting.definition.takes_strength:
            return 0.5
        return max(0.0 if self.setting.adds else 0.3, abs(self.value) / self.end(self.value))

    def end(self, side: float) -> float:
        """Measure how far the scale reaches from 0, on the side that the sign of `side` picks."""
        return max(0.01, abs(self.scale[side > 0]))

    def marks(self, sign: int, beyond: float = 0.0) -> list[float]:
        """List the fine steps from 0 to one end of the track, and on to a strength that lies `beyond` that."""
        marks = [0.0]
        while abs(marks[-1]) < min(LIMIT, max(OVERHANG * self.end(sign), sign * beyond)):
            marks.append(fader_steps.stepped(marks[-1], sign, self.scale, coarse=False))
        return marks

    def moved(self, value: float, mode: str | None = None) -> Setting:
        """Work out the setting after a move by hand, which unmutes the fader and keeps its rule."""
        setting = structs.replace(self.setting, value=value, on=True, mode=mode or self.mode)
        if not setting.rule_fits:
            raise UserError(f"A fader that ramps or fades can't {mode}. Remove its rule first.")
        return setting

    def nudged(self, sign: int, coarse: bool) -> Setting:
        """Take one step. At 0 a fader is back at rest, unless the user has chosen a mode that acts there."""
        setting = self.moved(fader_steps.stepped(self.value, sign, self.scale, coarse))
        from_rest = Fader(self.direction, Setting()).mode == setting.mode
        return setting if setting.value or (setting.moved and not from_rest) else Setting(rule=setting.rule)

    def in_next_mode(self) -> Setting:
        """Step to the next mode that goes with the fader's rule."""
        names = [
            name for name in MODES if structs.replace(self.setting, mode=name).rule_fits or name == self.setting.mode
        ]
        return self.moved(self.setting.value, names[(names.index(self.setting.mode) + 1) % len(names)])
