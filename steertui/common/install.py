"""Tell the user how to add packages to the environment that steertui runs in."""

import shlex
import sys
from importlib.util import find_spec
from pathlib import Path


def install_command(*arguments: str) -> str:
    """Return a command for the shell. The environments that uv and pipx make have no pip of their own."""
    if find_spec("pip"):
        return shlex.join([sys.executable, "-m", "pip", "install", *arguments])
    if Path(sys.prefix, "pipx_metadata.json").exists():
        return shlex.join(["pipx", "runpip", Path(sys.prefix).name, "install", *arguments])
    return shlex.join(["uv", "pip", "install", "--python", sys.executable, *arguments])
