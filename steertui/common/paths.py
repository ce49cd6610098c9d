"""Where user data and shipped data live."""

import os
import re
from pathlib import Path

import platformdirs

from steertui.common.errors import UserError


def from_user(text: str) -> Path:
    """Turn what a user typed into a path. A `~` that names nobody's home stays as it is."""
    if re.search("[\0\ud800-\udc7f\udd00-\udfff]", text):  # The other surrogates stand for bytes of a file name.
        raise UserError(f"{text!r} can't be a path.")
    return Path(os.path.expanduser(text))  # noqa: PTH111 (Path.expanduser raises for an unknown user)


def home() -> Path:
    chosen = os.environ.get("STEERTUI_HOME")
    return from_user(chosen).absolute() if chosen else platformdirs.user_data_path("steertui")


def cache() -> Path:
    """Return the folder for what can be made again. It lies in the data folder if STEERTUI_HOME names that."""
    return home() / "cache" if os.environ.get("STEERTUI_HOME") else platformdirs.user_cache_path("steertui")


def config() -> Path:
    return home() / "config.yaml"


def shipped_goals() -> dict[str, Path]:
    return {path.stem: path for path in sorted(shipped("experiments").glob("*/*.yaml"))}


def shipped(folder: str) -> Path:
    """Find a shipped data folder. It is inside the package in a wheel, and beside the package in a checkout."""
    package = Path(__file__).parents[1]
    in_wheel = package / "shipped" / folder
    return in_wheel if in_wheel.is_dir() else package.parent / folder
