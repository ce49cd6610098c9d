"""Keep presets, each of which is every fader's setting under a name. docs/presenting.md has the format."""

from collections.abc import Callable, Collection, Mapping
from pathlib import Path

import msgspec

from steertui.common import files, paths
from steertui.common.errors import UserError, unknown
from steertui.common.text import one_line
from steertui.steering.state import Setting

FORMAT = 2
"""Format 2 adds the mode `ease`."""
MOST = 200
_MAX_BYTES = 10_000_000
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

    def checked(self, known: Collection[str]) -> "Preset":
        if lacking := [name for name in self.faders if name not in known]:
            raise UserError(f"The preset {self.name!r} sets {lacking[0]}, and there is no such direction here.")
        return self


class _Version(msgspec.Struct):
    format: int


class _File(_Version):
    presets: list[Preset]


def path() -> Path:
    return paths.home() / "presets.json"


def read() -> list[Preset]:
    """Give the presets in the order in which they were first saved."""
    if not path().exists():
        return []
    text = files.read_text(path(), _MAX_BYTES)
    try:
        if not 1 <= (version := msgspec.json.decode(text, type=_Version).format) <= FORMAT:
            raise UserError(f"{path()} has format {version}, and this steertui reads up to {FORMAT}. Upgrade steertui.")
        return msgspec.json.decode(text, type=_File).presets
    except (msgspec.DecodeError, RecursionError) as error:
        raise UserError(f"{path()} is damaged ({error}). Mend it, or move it away to start again.") from None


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


def _same(preset: Preset, name: str) -> bool:
    return preset.name.casefold() == one_line(name).casefold()


def _change(change: Callable[[list[Preset]], list[Preset]]) -> None:
    with files.locked(path()):
        files.replace(path(), msgspec.json.format(msgspec.json.encode(_File(FORMAT, change(read())))) + b"\n")
