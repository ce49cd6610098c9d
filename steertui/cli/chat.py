"""`steertui` and `steertui chat` open the app."""

import sys
from contextlib import closing
from dataclasses import replace
from typing import TYPE_CHECKING, Annotated

from cyclopts import Parameter

from steertui.cli import config, flags
from steertui.common.errors import UserError
from steertui.runtime.pace import PACE_HELP

if TYPE_CHECKING:
    from steertui.ui.launch import Launch
    from steertui.web.server import Server

PaceFlag = Annotated[float | None, Parameter(help=f"{PACE_HELP} 0 is full speed.")]


def chat(
    *,
    model: flags.AnyModel = None,
    direction: flags.Directions = (),
    control: flags.Control = None,
    sae: flags.Sae = "",
    labels: flags.Labels = None,
    serve: Annotated[bool, Parameter(help="Serve the visitor's page too, with this app as its desk.")] = False,
    host: flags.Host = flags.HOST,
    port: flags.Port = flags.PORT,
    pace: PaceFlag = None,
    generation: flags.GenerationFlags = flags.USUAL,
    loading: flags.LoadFlags = flags.AUTO,
) -> int:
    """Chat with a model and steer it. Without --model, pick one in the app."""
    from steertui.ui.launch import Launch

    load_options = loading.of(model)
    extra = flags.extra_faders(direction)
    launch = Launch(load_options, generation.options(), extra, control, sae=sae, labels=labels, pace=pace)
    if not serve:
        if (host, port) != (flags.HOST, flags.PORT):
            raise UserError("--host and --port go with --serve.")
        return open_app(launch)
    from steertui.web.server import Server

    with closing(Server(host, port, generation.scope)) as server:
        link, public = f"{server.addresses[0]}/", bool(server.public_link)
        return open_app(replace(launch, links=server.links(), visitors_link=link, public=public), server)


def open_app(launch: "Launch", server: "Server | None" = None) -> int:
    from steertui.ui import terminal
    from steertui.ui.app import SteerApp

    app = SteerApp(launch, *config.keys_and_theme())
    if not sys.stdin.isatty():
        raise UserError("The app needs a terminal. In a script, use `steertui generate` or `replay --export`.")
    if server and app.live:
        server.start(app.live.service)
    return terminal.run(app)
