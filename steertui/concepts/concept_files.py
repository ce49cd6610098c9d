"""The concept files on this machine: the shipped ones, and the user's. This module imports nothing slow."""

from contextlib import suppress
from pathlib import Path

from steertui.common import files, notices, paths
from steertui.common.errors import UserError
from steertui.steering.direction import checked_name

SUFFIXES = (".yaml", ".yml")
FIRST = "joy"
"""The fader that the app opens on."""
_ORDER = (FIRST, "pirate", "poetic", "french", "chinese", "golden_gate", "formal", "code")


def own_folder() -> Path:
    return paths.home() / "concepts"


def available() -> dict[str, Path]:
    """List the concept files by name. A user's concept takes the place of a shipped one with the same name."""
    by_name: dict[str, Path] = {}
    for folder in (paths.shipped("directions"), own_folder()):
        for path in sorted(folder.glob("[!.]*")):
            if path.suffix.lower() in SUFFIXES:
                with suppress(UserError):
                    by_name[checked_name(path.stem)] = path
    return {name: by_name[name] for name in (*_ORDER, *by_name) if name in by_name}


def is_shipped(name: str) -> bool:
    path = available().get(name)
    return path is not None and path.parent != own_folder()


def save(name: str, text: bytes) -> Path:
    """Add a concept to the user's, so that every model gets it. One that it replaces is kept in `replaced/`."""
    path = available().get(name)
    if path and path.read_bytes() == text:
        return path
    if path and path.parent == own_folder():
        notices.show(f"This takes the place of your concept {name}, whose file is kept as {files.set_aside(path)}.")
    else:
        path = own_folder() / f"{name}.yaml"
    files.replace(path, text)
    return path


def remember(name: str) -> None:
    """Remember the name of a fader that has no concept file, so that `control set` accepts it."""
    files.replace(paths.home() / "names" / name, b"")


def forget(name: str) -> None:
    (paths.home() / "names" / name).unlink(missing_ok=True)


def fader_names() -> set[str]:
    return {*available(), *(path.name for path in (paths.home() / "names").glob("[!.]*"))}
