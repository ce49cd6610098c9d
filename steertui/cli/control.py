"""`steertui control` writes and shows the control file, which a running app follows."""

import shlex
from collections.abc import Mapping
from pathlib import Path

from cyclopts import App

from steertui.cli import flags
from steertui.common import notices
from steertui.common.errors import UserError
from steertui.common.text import printable
from steertui.concepts import concept_files
from steertui.steering import control_file, listeners
from steertui.steering.state import Setting

app = App(name="control", help="Move the faders of a running app, `serve` or `generate`.")


def move_faders(file: Path | None, changes: Mapping[str, Setting], zero_others: bool = False) -> None:
    """Write the control file, and say so if nothing follows it."""
    path = file or control_file.default_path()
    control_file.write(path, changes, zero_others)
    if listeners.anyone_listens(path):
        return
    if file:
        advice = f"The file is written, and applies when you start steertui with --control {shlex.quote(str(file))}"
    else:
        advice = "Start `steertui` or `steertui serve`, and run this again. If it has --control FILE, add --file FILE."
    notices.show(f"No app is listening to {path}, so no fader has moved. {advice}")


@app.command(name="set")
def set_(*assignments: flags.Assignment, file: flags.ControlFile = None) -> None:
    """Set faders, and leave the others as they are."""
    if not assignments:
        raise UserError("Give at least one NAME=X, such as joy=1.5.")
    move_faders(file, flags.settings(assignments, concept_files.fader_names()))


@app.command
def off(*, file: flags.ControlFile = None) -> None:
    """Set every fader to 0."""
    move_faders(file, {}, zero_others=True)


@app.command
def show(*, file: flags.ControlFile = None) -> None:
    """Print the strengths in the control file, as JSON."""
    path = file or control_file.default_path()
    print(printable(control_file.dump(control_file.parse(path, control_file.read_text(path)))))
