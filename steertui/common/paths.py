"""Where user data and shipped data live."""

import os
from pathlib import Path

import platformdirs

from steertui.common.errors import UserError


def from_user(text: str) -> Path:
    """Turn what a user typed into a path. A `~` that names nobody's home stays as it is."""
    if "\0" in text:
        raise UserError(f"{text!r} can't be a path.")
    return Path(os.path.expanduser(text))  # noqa: PTH111 (Path.expanduser raises for an unknown user)


def home() -> Path:
    chosen = os.environ.get("STEERTUI_HOME")
    return from_user(chosen).absolute() if chosen else platformdirs.user_data_path("steertui")


def config() -> Path:
    return home() / "config.yaml"


def shipped_goals() -> dict[str, Path]:
    return {path.stem: path for path in sorted(shipped("experiments").glob("*/*.yaml"))}


def shipped(folder: str) -> Path:
    """Find a shipped data folder. It is inside the package in a wheel, and beside the package in a checkout."""
    package = Path(__file__).parents[1]
    in_wheel = package / "shipped" / folder
    return in_wheel if in_wheel.is_dir() else package.parent / folder
