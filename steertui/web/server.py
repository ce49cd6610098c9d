"""Put the routes together, and serve them from a thread."""

import secrets
import socket
import threading
from pathlib import Path
from urllib.parse import urlsplit

import psutil
import uvicorn
from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import FileResponse, Response
from fastapi.staticfiles import StaticFiles
from starlette.exceptions import HTTPException

from steertui.common.errors import UserError
from steertui.engine.options import Scope
from steertui.runtime.service import Service
from steertui.sessions import markdown_html
from steertui.web.guard import Guard, RefusalError, has_key, is_loopback
from steertui.web.openai import api
from steertui.web.presenter import desk
from steertui.web.presenter.room import Room
from steertui.web.presenter.stage import Stage
from steertui.web.visitor import visitor_chat

_PAGES = Path(__file__).with_name("pages")
_MOST_CONNECTIONS = 500


def _application(service: Service, key: str, stage: Stage, room: Room) -> FastAPI:
    app = FastAPI(openapi_url=None)
    app.include_router(visitor_chat.routes(service, room))
    app.include_router(desk.routes(service, key, stage, room))
    app.include_router(stage.routes(service))
    app.include_router(api.routes(service, key))

    @app.get("/static/markdown.css")
    async def markdown_styles() -> Response:
        return FileResponse(markdown_html.STYLESHEET)

    app.mount("/static", StaticFiles(directory=_PAGES / "static"))

    @app.get("/")
    async def chat_page() -> Response:
        return FileResponse(_PAGES / "chat.html")

    @app.get("/admin")
    async def desk_page(request: Request) -> Response:
        return _keyed_page(request, "desk.html", key)

    @app.get("/stage")
    async def stage_page(request: Request) -> Response:
        return _keyed_page(request, "stage.html", stage.key)

    async def refuse(request: Request, error: Exception) -> Response:
        if isinstance(error, HTTPException):
            error = RefusalError(error.status_code, f"{error.detail}.")
        return (error if isinstance(error, RefusalError) else RefusalError(400, "The address is malformed.")).response()

    for kind in (RefusalError, HTTPException, RequestValidationError):
        app.add_exception_handler(kind, refuse)
    return app


def _keyed_page(request: Request, name: str, key: str) -> Response:
    # A page that is reloaded has the key in its tab, and not in its address. The page itself holds no secret.
    status = 200 if has_key(request, key, request.query_params.get("key")) else 401
    return FileResponse(_PAGES / name, status)


class Server:
    def __init__(self, host: str, port: int, scope: Scope | None = None) -> None:
        """Bind the address at once, so that one which is taken is refused before any model loads.

        `scope` is the one that a flag or the config file gave, if any did.
        """
        if not host.strip() or not 0 <= port < 2**16:
            raise UserError("--host is an address such as 0.0.0.0, and --port is from 0 (any free one) to 65535.")
        try:
            self._socket = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
        except (OSError, TypeError) as error:
            raise UserError(f"Can't listen on {host}, port {port}: {error}. Try another --port or --host.") from None
        self._host, self._scope, self.key = host, scope, secrets.token_urlsafe(18)
        self.stage = Stage(lambda: self.public_link)
        self._running: tuple[uvicorn.Server, threading.Thread, Room] | None = None

    @property
    def addresses(self) -> list[str]:
        """The addresses at which the server can be reached, with the most useful first."""
        hosts = [self._host]
        if self._host in ("0.0.0.0", "::"):
            entries = [entry for interface in psutil.net_if_addrs().values() for entry in interface]
            own = [address for family, address, *_ in entries if family == self._socket.family and "%" not in address]
            hosts = sorted(own, key=lambda host: host in ("127.0.0.1", "::1")) or hosts  # No network may be up yet.
        port = self._socket.getsockname()[1]
        return [f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}" for host in hosts]

    @property
    def public_link(self) -> str | None:
        """The visitors' link, or None if only this computer can open it."""
        first = self.addresses[0]
        return None if is_loopback(urlsplit(first).hostname or "") else f"{first}/"

    def links(self) -> str:
        first, *others = self.addresses
        lines = [f"Visitors  {first}/", f"Desk      {first}/admin?key={self.key}", f"API       {first}/v1"]
        lines.append(f"Stage     {first}{self.stage.link}")
        if others:
            lines.append(f"Also at   {', '.join(others)}")
        return "\n".join(lines)

    def start(self, service: Service) -> None:
        service.visitor_queue.chosen_scope = self._scope
        room = Room(service, self.stage, self._socket.getsockname()[1])
        app = Guard(_application(service, self.key, self.stage, room), self._host)
        # Logging is off, since a log would tear the screen and hold the key.
        config = uvicorn.Config(
            app,
            ws="none",
            lifespan="off",
            proxy_headers=False,
            limit_concurrency=_MOST_CONNECTIONS,
            timeout_graceful_shutdown=0,
            log_config=None,
            log_level="critical",
            access_log=False,
        )
        server = uvicorn.Server(config)
        thread = threading.Thread(target=server.run, args=([self._socket],), name="steertui-web", daemon=True)
        self._running = server, thread, room
        thread.start()

    def close(self) -> None:
        if self._running:
            server, thread, room = self._running
            server.should_exit = True
            thread.join(0.6)
            room.close()
        self._socket.close()
