"""Keep presets, each of which is every fader's setting under a name. docs/presenting.md has the format."""

from collections.abc import Callable, Collection, Mapping
from pathlib import Path

import msgspec
from msgspec import structs

from steertui.common import paths
from steertui.common.errors import UserError, unknown
from steertui.common.text import one_line
from steertui.steering import versioned_json
from steertui.steering.state import Setting

FORMAT = 2
"""Format 2 adds the mode `ease`."""
MOST = 200
_MAX_NAME = 40


class TakenError(UserError):
    """Another preset has that name."""


class Preset(msgspec.Struct, frozen=True):
    name: str
    faders: dict[str, Setting]
    """The faders that it leaves out stand at 0."""
    model: str = ""
    """The model that it was saved on. Fluent ranges differ from model to model."""

    def __str__(self) -> str:
        faders = [f"{name} {setting}{'' if setting.on else ' (muted)'}" for name, setting in self.faders.items()]
        return ", ".join(faders) or "all at 0"

    def uses(self, fader: str) -> bool:
        return any(fader in (name, setting.meter) for name, setting in self.faders.items())

    def checked(self, known: Collection[str]) -> "Preset":
        if lacking := [name for name in self.faders if name not in known]:
            raise UserError(f"The preset {self.name!r} sets {lacking[0]}, and there is no such direction here.")
        return self


class _File(msgspec.Struct):
    format: int
    presets: list[Preset]


def path() -> Path:
    return paths.home() / "presets.json"


def read() -> list[Preset]:
    """Read the presets in the order in which they were first saved."""
    return versioned_json.read(path(), _File(FORMAT, []), FORMAT).presets


def find(name: str) -> Preset:
    presets = read()
    for preset in presets:
        if _same(preset, name):
            return preset
    raise unknown("preset", name, (preset.name for preset in presets))


def save(name: str, faders: Mapping[str, Setting], model: str = "", replace: bool = False) -> Preset:
    """Save a preset. With `replace`, one of that name is overwritten and keeps its place in the list."""
    new = Preset(one_line(name), {fader: setting for fader, setting in faders.items() if setting != Setting()}, model)
    if not 1 <= len(new.name) <= _MAX_NAME:
        raise UserError(f"A preset's name has 1 to {_MAX_NAME} characters.")

    def put(presets: list[Preset]) -> list[Preset]:
        if any(_same(preset, name) for preset in presets):
            if not replace:
                raise TakenError(f"There is a preset called {new.name!r} already.")
            return [new if _same(preset, name) else preset for preset in presets]
        if len(presets) >= MOST:
            raise UserError(f"There are {MOST} presets, which is the limit. Delete one.")
        return [*presets, new]

    _change(put)
    return new


def delete(name: str) -> None:
    find(name)
    _change(lambda presets: [preset for preset in presets if not _same(preset, name)])


def rename_fader(old: str, new: str) -> None:
    """Follow a fader's new name in every preset, and in the rules that go by its meter."""

    def in_rule(setting: Setting) -> Setting:
        if not (setting.rule and setting.rule.condition and setting.meter == old):
            return setting
        condition = structs.replace(setting.rule.condition, meter=new)
        return structs.replace(setting, rule=structs.replace(setting.rule, condition=condition))

    def in_preset(preset: Preset) -> Preset:
        faders = {new if name == old else name: in_rule(setting) for name, setting in preset.faders.items()}
        return structs.replace(preset, faders=faders)

    if any(preset.uses(old) for preset in read()):
        _change(lambda presets: list(map(in_preset, presets)))


def _same(preset: Preset, name: str) -> bool:
    return preset.name.casefold() == one_line(name).casefold()


def _change(change: Callable[[list[Preset]], list[Preset]]) -> None:
    versioned_json.update(path(), _File(FORMAT, []), FORMAT, lambda file: _File(FORMAT, change(file.presets)))
