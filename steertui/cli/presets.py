"""`steertui presets`"""

from typing import Annotated, TypeAlias

from cyclopts import App, Parameter

from steertui.cli import flags
from steertui.directions import concepts
from steertui.engine import control, presets
from steertui.errors import UserError
from steertui.model.catalog import short
from steertui.text import aligned, printable

app = App(name="presets", help="Keep the faders' settings under a name, and recall them.")

Name: TypeAlias = Annotated[str, Parameter(completer=lambda _: [it.name for it in presets.read()])]


@app.command(name="list")
def list_() -> None:
    """List the presets, in the order in which the app steps through them."""
    rows = [(it.name, str(it), f"saved on {short(it.model)}" * bool(it.model)) for it in presets.read()]
    print(printable(aligned(rows)) or "No presets yet. Try: steertui presets save cheerful joy=2")


@app.command
def save(name: str, /, *assignments: flags.Assignment, replace: bool = False) -> None:
    """Keep these settings under a name. Other faders stand at 0 in it.

    Args:
        name: The preset's name.
        replace: Change the preset of this name, if there is one.
    """
    try:
        presets.save(name, flags.settings(assignments, concepts.fader_names()), replace=replace)
    except presets.TakenError as error:
        raise UserError(f"{error} --replace changes it.") from None


@app.command
def use(name: Name, /, *, file: flags.ControlFile = None) -> None:
    """Set all the faders of a running app, `serve` or `generate` to a preset.

    Args:
        name: The preset.
    """
    faders = presets.find(name).checked(concepts.fader_names()).faders
    control.write(file or control.default_path(), faders, zero_others=True)


@app.command
def delete(name: Name, /) -> None:
    """Delete a preset.

    Args:
        name: The preset.
    """
    presets.delete(name)
