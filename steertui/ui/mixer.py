"""The faders as the keyboard and the mouse work them: one is selected, and moves go to the steering state."""

from collections.abc import Callable, Iterable

from msgspec.structs import replace

from steertui.directions.direction import PROVISIONAL_RANGE, Direction
from steertui.engine import steps
from steertui.engine.requests import Sweep
from steertui.engine.state import Mode, Setting
from steertui.studio.studio import Studio

_NEXT_MODE: dict[Mode, Mode] = {"add": "clamp", "clamp": "ablate", "ablate": "add"}


def _at(setting: Setting, value: float) -> Setting:
    return Setting(value, mode="clamp" if setting.mode == "clamp" else "add")


class Mixer:
    def __init__(self, studio: Studio, chosen: bool) -> None:
        """`chosen` says that the user has named the first fader, so no other may be selected for them."""
        self._studio = studio
        self.names = studio.names()
        self.select(self.names[0])
        self.chosen = chosen

    @property
    def setting(self) -> Setting:
        return self._studio.steering.state.setting(self.selected)

    @property
    def tuned(self) -> float | None:
        return self._direction.tuned if self._direction else None

    def include(self, names: Iterable[str]) -> None:
        self.names += [name for name in dict.fromkeys(names) if name not in self.names]

    def select(self, name: str) -> None:
        self.selected, self.chosen = name, True
        self._studio.select(name)

    def select_next(self, rows: int) -> None:
        self.select(self.names[(self.names.index(self.selected) + rows) % len(self.names)])

    def select_one_that_works(self) -> None:
        """Move on from a fader without an effect, as long as the user has done nothing yet."""
        directions = self._studio.steering.state.directions
        working = [name for name in self.names if name in directions and directions[name].verdict == "works"]
        if working and not self.chosen and self._direction and self._direction.verdict == "no effect found":
            self.select(working[0])

    def set(self, value: float) -> None:
        """A fader that clamps goes on clamping."""
        self._move(lambda setting: _at(setting, value))

    def put(self, new: Setting) -> None:
        self._move(lambda setting: new)

    def next_mode(self) -> None:
        self._move(lambda setting: Setting(setting.value, mode=_NEXT_MODE[setting.mode]))

    def nudge(self, sign: int, coarse: bool) -> None:
        self._move(lambda setting: _at(setting, steps.stepped(setting.value, sign, self._range, coarse)))

    def mute(self) -> None:
        self._move(lambda setting: replace(setting, on=not setting.on))

    def zero_all(self) -> None:
        self._studio.steering.update(lambda state: state.zeroed())

    def sweep(self) -> Sweep:
        return Sweep(self.selected, steps.sweep(self._range, bool(self._direction and self._direction.poles)))

    @property
    def _direction(self) -> Direction | None:
        return self._studio.steering.state.directions.get(self.selected)

    @property
    def _range(self) -> steps.Range:
        return self._direction.range if self._direction else PROVISIONAL_RANGE

    def _move(self, change: Callable[[Setting], Setting]) -> None:
        name, self.chosen = self.selected, True
        self._studio.steering.update(lambda state: state.with_settings({name: change(state.setting(name))}))
