"""`steertui presets` lists, saves, recalls and deletes named settings of the faders."""

from typing import Annotated, TypeAlias

from cyclopts import App, Parameter

from steertui.cli import flags
from steertui.cli.control import move_faders
from steertui.common.errors import UserError
from steertui.common.text import aligned, printable
from steertui.concepts import concept_files
from steertui.model.sources.catalog import short_name
from steertui.steering import presets

app = App(name="presets", help="Keep the faders' settings under a name, and recall them.")

Name: TypeAlias = Annotated[str, Parameter(completer=lambda _: [preset.name for preset in presets.read()])]


@app.command(name="list")
def list_() -> None:
    """List the presets, in the order in which the app steps through them."""
    rows = []
    for preset in presets.read():
        rows.append((preset.name, str(preset), f"saved on {short_name(preset.model)}" if preset.model else ""))
    print(printable(aligned(rows)) or "No presets yet. Try: steertui presets save cheerful joy=2")


@app.command
def save(name: str, /, *assignments: flags.Assignment, replace: bool = False) -> None:
    """Keep these settings under a name. Other faders stand at 0 in it.

    Args:
        name: The preset's name.
        replace: Change the preset of this name, if there is one.
    """
    try:
        presets.save(name, flags.settings(assignments, concept_files.fader_names()), replace=replace)
    except presets.TakenError as error:
        raise UserError(f"{error} --replace changes it.") from None


@app.command
def use(name: Name, /, *, file: flags.ControlFile = None) -> None:
    """Set all the faders of a running app, `serve` or `generate` to a preset.

    Args:
        name: The preset.
    """
    faders = presets.find(name).checked(concept_files.fader_names()).faders
    move_faders(file, faders, zero_others=True)


@app.command
def delete(name: Name, /) -> None:
    """Delete a preset.

    Args:
        name: The preset.
    """
    presets.delete(name)
