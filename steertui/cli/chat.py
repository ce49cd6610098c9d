"""`steertui` and `steertui chat`"""

import sys
from typing import TYPE_CHECKING

from steertui.cli import flags
from steertui.engine.options import Options
from steertui.errors import UserError

if TYPE_CHECKING:
    from steertui.ui.launch import Launch


def chat(
    *,
    model: flags.AnyModel = None,
    system: flags.System = "",
    direction: flags.Directions = (),
    control: flags.Control = None,
    sae: flags.Sae = "",
    labels: flags.Labels = None,
    loading: flags.Loading = flags.AUTO,
) -> int:
    """Chat with a model and steer it. Without --model, pick one in the app."""
    from steertui.ui.launch import Launch

    choice = loading.of(model)
    return open_app(
        Launch(choice, Options(system=system), flags.extra_faders(direction), control, sae=sae, labels=labels)
    )


def open_app(launch: "Launch") -> int:
    from steertui.ui.app import SteerApp

    app = SteerApp(launch)
    if not sys.stdin.isatty():
        raise UserError("The app needs a terminal. In a script, use `steertui generate` or `replay --export`.")
    app.run()
    return app.return_code or 0
