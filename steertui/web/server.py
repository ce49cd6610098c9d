"""Put the routes together, and serve them from a thread."""

import secrets
import socket
import threading
from pathlib import Path

import psutil
import uvicorn
from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import FileResponse, Response
from fastapi.staticfiles import StaticFiles
from starlette.exceptions import HTTPException

from steertui.common.errors import UserError
from steertui.runtime.service import Service
from steertui.web import desk, openai_api, visitor_chat
from steertui.web.guard import Guard, RefusalError, has_key

_STATIC = Path(__file__).with_name("static")
_MOST_CONNECTIONS = 500


def _application(service: Service, key: str) -> FastAPI:
    app = FastAPI(openapi_url=None)
    for router in (visitor_chat.routes(service), desk.routes(service, key), openai_api.routes(service, key)):
        app.include_router(router)
    app.mount("/static", StaticFiles(directory=_STATIC))

    @app.get("/")
    async def chat_page() -> Response:
        return FileResponse(_STATIC.with_name("chat.html"))

    @app.get("/admin")
    async def desk_page(request: Request) -> Response:
        # A desk that is reloaded has the key in its tab, and not in its address. The page itself holds no secret.
        status = 200 if has_key(request, key, request.query_params.get("key")) else 401
        return FileResponse(_STATIC.with_name("desk.html"), status)

    async def refuse(request: Request, error: Exception) -> Response:
        if isinstance(error, HTTPException):
            error = RefusalError(error.status_code, f"{error.detail}.")
        return (error if isinstance(error, RefusalError) else RefusalError(400, "The address is malformed.")).response()

    for kind in (RefusalError, HTTPException, RequestValidationError):
        app.add_exception_handler(kind, refuse)
    return app


class Server:
    def __init__(self, host: str, port: int) -> None:
        """Bind the address at once, so that one which is taken is refused before any model loads."""
        if not host.strip() or not 0 <= port < 2**16:
            raise UserError("--host is an address such as 0.0.0.0, and --port is from 0 (any free one) to 65535.")
        try:
            self._socket = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
        except (OSError, TypeError) as error:
            raise UserError(f"Can't listen on {host}, port {port}: {error}. Try another --port or --host.") from None
        self._host, self.key = host, secrets.token_urlsafe(18)
        self._running: tuple[uvicorn.Server, threading.Thread] | None = None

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

    def links(self) -> str:
        first, *others = self.addresses
        lines = [f"Visitors  {first}/", f"Desk      {first}/admin?key={self.key}", f"API       {first}/v1"]
        if others:
            lines.append(f"Also at   {', '.join(others)}")
        return "\n".join(lines)

    def start(self, service: Service) -> None:
        app = Guard(_application(service, self.key), self._host)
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
        self._running = server, thread
        thread.start()

    def close(self) -> None:
        if self._running:
            server, thread = self._running
            server.should_exit = True
            thread.join(0.6)
        self._socket.close()
