"""`steertui control`"""

from pathlib import Path
from typing import Annotated, TypeAlias

from cyclopts import App, Parameter

from steertui.cli import flags
from steertui.directions import concepts
from steertui.engine import control
from steertui.errors import UserError
from steertui.text import printable

app = App(name="control", help="Move the faders of a running app or `generate`.")

File: TypeAlias = Annotated[Path | None, Parameter(help="The file that was given to --control, if any was.")]


@app.command(name="set")
def set_(*assignments: str, file: File = None) -> None:
    """Set faders, and leave the others as they are.

    Args:
        assignments: Such as joy=1.5, joy=clamp:0.5 or joy=ablate.
    """
    if not assignments:
        raise UserError("Give at least one NAME=X, such as joy=1.5.")
    control.write(file or control.default_path(), flags.settings(assignments, concepts.fader_names()))


@app.command
def off(*, file: File = None) -> None:
    """Set every fader to 0."""
    control.write(file or control.default_path(), None)


@app.command
def show(*, file: File = None) -> None:
    """Print the strengths in the control file, as JSON."""
    path = file or control.default_path()
    print(printable(control.dump(control.parse(path, control.read_text(path)))))
