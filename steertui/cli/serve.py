"""`steertui serve`"""

from contextlib import closing, suppress
from queue import SimpleQueue

from steertui.cli import flags
from steertui.errors import UserError


def serve(
    *,
    model: flags.Model,
    host: flags.Host = flags.HOST,
    port: flags.Port = flags.PORT,
    direction: flags.Directions = (),
    control: flags.Control = None,
    writing: flags.Writing = flags.USUAL,
    loading: flags.Loading = flags.AUTO,
) -> None:
    """Serve a chat page for visitors, a desk to steer it from, and an OpenAI-compatible API."""
    from steertui.cli.headless import Progress
    from steertui.directions.status import Status
    from steertui.engine.watcher import Watcher
    from steertui.studio.news import Failed, Loaded, LoadFailed, News, Progressed
    from steertui.studio.studio import Studio
    from steertui.web.server import Server

    news, progress, choice = SimpleQueue[News](), Progress(), loading.of(model)
    studio = Studio(news.put, flags.extra_faders(direction), writing.options())
    watcher = Watcher(control, studio.steering, studio.settable, studio.warn)
    with closing(Server(host, port)) as server, closing(watcher), suppress(KeyboardInterrupt):
        try:
            watcher.start()
            server.start(studio)
            studio.open(choice)
            while True:
                match news.get():
                    case Progressed(doing, share):
                        progress(doing, share)
                    case LoadFailed(problem):
                        raise UserError(problem)
                    case Loaded():
                        progress.clear()
                        print(server.links(), flush=True)
                        progress.say("Keep the desk's link to yourself. Ctrl+C stops the server.")
                    case Failed(problem) | Status(problem=problem) if problem:
                        progress.say(problem)
        finally:
            progress.clear()
            studio.close(timeout=0.5)
