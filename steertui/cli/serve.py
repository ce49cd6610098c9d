"""`steertui serve` runs the web server without the app."""

import sys
from contextlib import closing, suppress
from queue import SimpleQueue

from steertui.cli import flags
from steertui.common.errors import UserError


def serve(
    *,
    model: flags.Model,
    host: flags.Host = flags.HOST,
    port: flags.Port = flags.PORT,
    direction: flags.Directions = (),
    control: flags.Control = None,
    generation: flags.GenerationFlags = flags.USUAL,
    loading: flags.LoadFlags = flags.AUTO,
) -> None:
    """Serve a chat page for visitors, a desk to steer it from, a stage to project, and an OpenAI-compatible API."""
    from steertui.cli.headless import Progress
    from steertui.directions.status import BuildStatus
    from steertui.runtime.service import Service
    from steertui.runtime.service_events import Failed, LoadFailed, ModelLoaded, Progressed, ServiceEvent
    from steertui.steering.control_watcher import ControlWatcher
    from steertui.web.server import Server

    load_options = loading.of(model)
    events, progress = SimpleQueue[ServiceEvent](), Progress()
    service = Service(events.put, flags.extra_faders(direction), generation.options())
    watcher = ControlWatcher(control, service.steering, service.settable, service.warn)
    with closing(Server(host, port, generation.scope)) as server, closing(watcher), suppress(KeyboardInterrupt):
        try:
            watcher.start()
            server.start(service)
            service.open(load_options)
            while True:
                match events.get():
                    case Progressed() as job:
                        progress(job.doing, job.progress)
                    case LoadFailed(problem):
                        raise UserError(problem)
                    case ModelLoaded():
                        progress.clear()
                        print(server.links(), flush=True)
                        show_qr_code(server.public_link)
                        progress.say("Keep the desk's link to yourself. Ctrl+C stops the server.")
                    case Failed(problem) | BuildStatus(problem=problem) if problem:
                        progress.say(problem)
        finally:
            progress.clear()
            service.close(timeout=0.5)


def show_qr_code(link: str | None) -> None:
    if not link:
        print("Only this computer can open these. Phones need a network and --host 0.0.0.0.", file=sys.stderr)
        return
    from rich.console import Console

    from steertui.common import qr_code

    console = Console(stderr=True, highlight=False)
    console.out(f"\nVisitors can scan this for {link}")
    console.out(qr_code.draw(link), style="#000000 on #ffffff")
