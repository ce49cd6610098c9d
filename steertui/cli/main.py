"""Put the `steertui` command together from its subcommands, and turn errors into messages and exit statuses."""

import sys
from collections.abc import Sequence
from typing import Literal

from cyclopts import App, CycloptsError, Parameter

from steertui import __version__
from steertui.cli import (
    chat,
    config,
    control,
    directions,
    doctor,
    features,
    generate,
    goals,
    presets,
    probe,
    replay,
    serve,
    sweep,
)
from steertui.common import environment
from steertui.common.errors import UserError, explain
from steertui.common.text import printable

app = App(
    name="steertui",
    help="Steer a language model while it writes, beside a random control.\n\n"
    "`steertui --model smol` opens the app. `steertui chat --help` lists its flags.",
    version=__version__,
    help_format="plaintext",
    default_parameter=Parameter(negative=()),
    result_action="return_value",
    suppress_keyboard_interrupt=False,
    config=config.fill_in,
)


def completion(shell: Literal["bash", "zsh", "fish", "powershell"], /) -> None:
    """Print a shell's completion script. In bash: eval "$(steertui completion bash)"

    Args:
        shell: The shell.
    """
    print(app.generate_completion(shell=shell))
    if shell == "zsh":  # By itself the script works only as a file on zsh's fpath.
        print("compdef _cyclopts_steertui steertui")


app.default(chat.chat)
for command in (
    chat.chat,
    generate.generate,
    replay.replay,
    serve.serve,
    sweep.sweep,
    goals.tune,
    goals.confirm,
    probe.probe,
    features.features,
    doctor.doctor,
    config.config,
    completion,
):
    app.command(command)
for group in (control.app, directions.app, presets.app):
    app.command(group)


def run(arguments: Sequence[str]) -> int:
    """Run a command, and give its exit status: 0 for success, 1 for a check that failed, 2 for bad input."""
    try:
        environment.prepare()
        # Working out the bare command's flags would take a third of the time of the first help page.
        app.default_command = None if list(arguments) in (["--help"], ["-h"]) else chat.chat
        return app(arguments, exit_on_error=False, print_error=False) or 0
    except CycloptsError as error:
        problem = f"{error} See `steertui --help`."
    except BrokenPipeError:
        return 0
    except (UserError, OSError, MemoryError, RuntimeError) as error:
        problem = explain(error)
    print(f"steertui: {printable(problem)}", file=sys.stderr)
    return 2
