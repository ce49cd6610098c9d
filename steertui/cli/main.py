"""The `steertui` command."""

import io
import os
import sys
from collections.abc import Sequence
from contextlib import suppress
from typing import NoReturn

from cyclopts import App, CycloptsError, Parameter

from steertui import __version__, environment
from steertui.cli import chat, control, directions, doctor, features, generate, goals, probe, replay, serve
from steertui.errors import UserError, explain
from steertui.text import printable

app = App(
    name="steertui",
    help="Steer a language model while it writes, beside a random control.",
    version=__version__,
    help_format="plaintext",
    default_parameter=Parameter(negative=()),
    result_action="return_value",
)
app.default(chat.chat)
for command in (
    chat.chat,
    generate.generate,
    replay.replay,
    serve.serve,
    goals.tune,
    goals.confirm,
    probe.probe,
    features.features,
    doctor.doctor,
):
    app.command(command)
app.command(control.app)
app.command(directions.app)


def run(arguments: Sequence[str]) -> int:
    """Gives the exit status: 0 for success, 1 for a check that failed, 2 for bad input."""
    try:
        environment.prepare()
        return app(arguments, exit_on_error=False, print_error=False) or 0
    except CycloptsError as error:
        problem = f"{error} See `steertui --help`."
    except BrokenPipeError:
        return 0
    except (UserError, OSError, MemoryError, RuntimeError) as error:
        problem = explain(error)
    print(f"steertui: {printable(problem)}", file=sys.stderr)
    return 2


def main() -> NoReturn:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # A reply may hold characters that the locale lacks.
    status = run(sys.argv[1:])
    for stream in (sys.stdout, sys.stderr):
        with suppress(BrokenPipeError):
            stream.flush()
    # The worker may be inside an import, a download or a forward pass, none of which can be interrupted.
    # Every file is whole at every moment, so there is nothing to wait for.
    os._exit(status)
