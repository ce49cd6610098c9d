"""The faders as the keyboard and the mouse work them: one is selected, and moves go to the steering state."""

from collections.abc import Callable

from msgspec.structs import replace

from steertui.common.errors import UserError
from steertui.engine.requests import ReplySweep
from steertui.runtime.service import Service
from steertui.runtime.service_events import FaderRemoved
from steertui.steering import fader_steps, presets
from steertui.steering.direction import PROVISIONAL_RANGE, Direction
from steertui.steering.fader import Fader
from steertui.steering.state import Setting, best_setting, moving_mode, parse_wanted, recommended_setting
from steertui.ui.live_chat.fader_list import FaderList


class FaderControls:
    def __init__(self, service: Service, first: str | None) -> None:
        """If the user has named the `first` fader, no other is selected automatically."""
        self._service = service
        self.fader_list = FaderList(service)
        self.select(first or self.fader_list.first())
        self.chosen = first is not None
        self.preset: presets.Preset | None = None
        """The last preset that was recalled or saved."""

    @property
    def names(self) -> list[str]:
        return self.fader_list.listed(self.selected)

    @property
    def fader(self) -> Fader:
        return Fader.of(self._service.steering.state, self.selected)

    @property
    def best(self) -> Setting | None:
        return best_setting(self._direction) if self._direction else None

    @property
    def without_best(self) -> str:
        """What to say if the selected fader has no best setting."""
        yet = "" if self._direction and self._direction.calibrated else " yet"
        return f"{self.selected} has no recommended strength{yet}"

    @property
    def pushing(self) -> dict[str, Setting]:
        return {name: setting for name, setting in self._service.steering.state.settings.items() if setting.active}

    @property
    def has_presets(self) -> bool:
        try:
            return bool(presets.read())
        except UserError:  # Stepping to a preset will say what is wrong.
            return True

    @property
    def preset_in_force(self) -> str:
        return self.preset.name if self.preset and self.preset.faders == self._service.steering.state.settings else ""

    def relist(self) -> None:
        """List the faders anew for another model, which lacks those that were imported for the last one."""
        self.fader_list.reload()
        if self.selected not in self.fader_list.names:
            self.select(self.fader_list.first())

    def follow(self, removed: FaderRemoved) -> None:
        try:
            self.fader_list.follow(removed)
        finally:  # The fader is gone even if its place can't be saved.
            if self.selected == removed.name:
                self.select(removed.new_name or self.fader_list.first())

    def select(self, name: str) -> None:
        self.fader_list.include([name])
        self.selected, self.chosen = name, True
        self._service.select(name)

    def select_next(self, rows: int) -> None:
        self.select(self.names[(self.names.index(self.selected) + rows) % len(self.names)])

    def select_one_that_works(self) -> None:
        """Move on from a fader without an effect, as long as the user has done nothing yet."""
        directions = self._service.steering.state.directions
        working = [name for name in self.names if name in directions and directions[name].verdict == "works"]
        if working and not self.chosen and self._direction and self._direction.verdict == "no effect found":
            self.select(working[0])

    def set(self, value: float) -> None:
        self._move(lambda fader: fader.moved(value))

    def set_best(self) -> None:
        """Take the setting that a tuning saved, or else the recommended one."""
        if not self.best and not (self._direction and self._direction.calibrated):
            raise UserError(f"{self.without_best}. It gets one when its calibration ends.")
        self.put(self.best or recommended_setting(self._built))

    def put(self, new: Setting) -> None:
        self._move(lambda fader: new)

    def type(self, typed: str) -> None:
        """Apply a typed setting to the selected fader. A bare number adds at rest, and otherwise keeps the mode."""
        setting = parse_wanted(typed) or recommended_setting(self._built)
        self.put(
            setting if typed.strip()[0].isalpha() else replace(setting, mode=moving_mode(None, self.fader.setting))
        )

    def next_mode(self) -> None:
        self._move(Fader.in_next_mode)

    def nudge(self, sign: int, coarse: bool) -> None:
        self._move(lambda fader: fader.nudged(sign, coarse))

    def mute(self) -> None:
        self._move(lambda fader: replace(fader.setting, on=not fader.setting.on))

    def recall(self, preset: presets.Preset) -> None:
        self.preset = preset  # It is remembered even if it is refused, so that stepping gets past it.
        self._service.apply_preset(preset)
        self.select(next(iter(preset.faders), self.selected))

    def step_preset(self, offset: int) -> None:
        if not (saved := presets.read()):
            raise UserError("There are no presets yet.")
        names = [preset.name for preset in saved]
        outside = -1 if offset > 0 else 0  # From here, a step reaches the first preset or the last.
        current = names.index(self.preset.name) if self.preset and self.preset.name in names else outside
        self.recall(saved[(current + offset) % len(saved)])

    def sweep(self) -> ReplySweep:
        scale = self._direction.scale() if self._direction else PROVISIONAL_RANGE
        return ReplySweep(self.selected, fader_steps.sweep(scale, bool(self._direction and self._direction.poles)))

    @property
    def _direction(self) -> Direction | None:
        return self._service.steering.state.directions.get(self.selected)

    @property
    def _built(self) -> Direction:
        if not self._direction:
            raise UserError(f"{self.selected} isn't built yet.")
        return self._direction

    def _move(self, change: Callable[[Fader], Setting]) -> None:
        self.chosen = True
        name = self.selected
        self._service.steering.update(lambda state: state.with_settings({name: change(Fader.of(state, name))}))
