"""`steertui control` writes and shows the control file, which a running app follows."""

from cyclopts import App

from steertui.cli import flags
from steertui.common.errors import UserError
from steertui.common.text import printable
from steertui.directions import concept_files
from steertui.steering import control_file

app = App(name="control", help="Move the faders of a running app or `generate`.")


@app.command(name="set")
def set_(*assignments: flags.Assignment, file: flags.ControlFile = None) -> None:
    """Set faders, and leave the others as they are."""
    if not assignments:
        raise UserError("Give at least one NAME=X, such as joy=1.5.")
    control_file.write(file or control_file.default_path(), flags.settings(assignments, concept_files.fader_names()))


@app.command
def off(*, file: flags.ControlFile = None) -> None:
    """Set every fader to 0."""
    control_file.write(file or control_file.default_path(), {}, zero_others=True)


@app.command
def show(*, file: flags.ControlFile = None) -> None:
    """Print the strengths in the control file, as JSON."""
    path = file or control_file.default_path()
    print(printable(control_file.dump(control_file.parse(path, control_file.read_text(path)))))
