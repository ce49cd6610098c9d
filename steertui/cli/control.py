"""`steertui control`"""

from cyclopts import App

from steertui.cli import flags
from steertui.directions import concepts
from steertui.engine import control
from steertui.errors import UserError
from steertui.text import printable

app = App(name="control", help="Move the faders of a running app or `generate`.")


@app.command(name="set")
def set_(*assignments: flags.Assignment, file: flags.ControlFile = None) -> None:
    """Set faders, and leave the others as they are."""
    if not assignments:
        raise UserError("Give at least one NAME=X, such as joy=1.5.")
    control.write(file or control.default_path(), flags.settings(assignments, concepts.fader_names()))


@app.command
def off(*, file: flags.ControlFile = None) -> None:
    """Set every fader to 0."""
    control.write(file or control.default_path(), {}, zero_others=True)


@app.command
def show(*, file: flags.ControlFile = None) -> None:
    """Print the strengths in the control file, as JSON."""
    path = file or control.default_path()
    print(printable(control.dump(control.parse(path, control.read_text(path)))))
