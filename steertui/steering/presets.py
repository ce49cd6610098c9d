"""Presets: every fader's setting, kept under a name. docs/presenting.md has the format."""

from collections.abc import Callable, Collection, Mapping
from pathlib import Path

import msgspec

from steertui.common import files, paths
from steertui.common.errors import UserError, unknown
from steertui.common.text import one_line
from steertui.steering.state import Setting

FORMAT = 1
MOST = 200
_MAX_BYTES = 10_000_000
_MAX_NAME = 40


class TakenError(UserError):
    pass


class Preset(msgspec.Struct, frozen=True):
    name: str
    faders: dict[str, Setting]
    """Those that it leaves out stand at 0."""
    model: str = ""
    """The one that it was saved on. Fluent ranges differ from model to model."""

    def __str__(self) -> str:
        faders = [f"{name} {it}{'' if it.on else ' (muted)'}" for name, it in self.faders.items()]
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
    """In the order in which they were first saved."""
    if not path().exists():
        return []
    text = files.read_text(path(), _MAX_BYTES)
    try:
        if (version := msgspec.json.decode(text, type=_Version).format) != FORMAT:
            raise UserError(f"{path()} has format {version}, and this steertui reads {FORMAT}. Upgrade steertui.")
        return msgspec.json.decode(text, type=_File).presets
    except (msgspec.DecodeError, RecursionError) as error:
        raise UserError(f"{path()} is damaged ({error}). Mend it, or move it away to start again.") from None


def find(name: str) -> Preset:
    every = read()
    for preset in every:
        if _same(preset, name):
            return preset
    raise unknown("preset", name, (it.name for it in every))


def save(name: str, faders: Mapping[str, Setting], model: str = "", replace: bool = False) -> Preset:
    """With `replace`, a preset of that name is changed where it stands."""
    new = Preset(one_line(name), {fader: it for fader, it in faders.items() if it != Setting()}, model)
    if not 1 <= len(new.name) <= _MAX_NAME:
        raise UserError(f"A preset's name has 1 to {_MAX_NAME} characters.")

    def put(every: list[Preset]) -> list[Preset]:
        if any(_same(it, name) for it in every):
            if not replace:
                raise TakenError(f"There is a preset called {new.name!r} already.")
            return [new if _same(it, name) else it for it in every]
        if len(every) >= MOST:
            raise UserError(f"There are {MOST} presets, which is the limit. Delete one.")
        return [*every, new]

    _change(put)
    return new


def delete(name: str) -> None:
    find(name)
    _change(lambda every: [it for it in every if not _same(it, name)])


def _same(preset: Preset, name: str) -> bool:
    return preset.name.casefold() == one_line(name).casefold()


def _change(change: Callable[[list[Preset]], list[Preset]]) -> None:
    with files.locked(path()):
        files.replace(path(), msgspec.json.format(msgspec.json.encode(_File(FORMAT, change(read())))) + b"\n")
