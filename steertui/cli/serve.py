"""`steertui serve`"""

import signal
from contextlib import closing, suppress
from queue import SimpleQueue

from steertui.cli import flags
from steertui.engine.options import Options
from steertui.errors import UserError


def serve(
    *,
    model: flags.Model,
    host: flags.Host = flags.HOST,
    port: flags.Port = flags.PORT,
    system: flags.System = "",
    direction: flags.Directions = (),
    control: flags.Control = None,
    max_tokens: int = Options().max_tokens,
    loading: flags.Loading = flags.AUTO,
) -> None:
    """Serve a chat page for visitors, a desk to steer it from, and an OpenAI-compatible API.

    Args:
        max_tokens: The longest reply that a visitor gets.
    """
    from steertui.cli.headless import Progress
    from steertui.directions.status import Status
    from steertui.engine.watcher import Watcher
    from steertui.studio.news import Failed, Loaded, LoadFailed, News, Progressed
    from steertui.studio.studio import Studio
    from steertui.web.server import Server

    news, progress, choice = SimpleQueue[News](), Progress(), loading.of(model)
    studio = Studio(news.put, flags.extra_faders(direction), Options(system=system, max_tokens=max_tokens))
    watcher = Watcher(control, studio.steering, studio.settable, studio.warn)
    with closing(Server(host, port)) as server, closing(watcher), suppress(KeyboardInterrupt):
        # A server that a script has put in the background would otherwise ignore the one, and not tidy up on the other.
        before = {it: signal.signal(it, signal.default_int_handler) for it in (signal.SIGINT, signal.SIGTERM)}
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
            for number, handler in before.items():
                signal.signal(number, handler)
            progress.clear()
            studio.close(timeout=1.0)
