"""Decide who may ask what, by checking hosts, origins, the desk's key, and the size of a request."""

import ipaddress
import secrets
import socket
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TypeVar
from urllib.parse import urlsplit

import msgspec
from fastapi import Request
from fastapi.responses import JSONResponse
from starlette.requests import ClientDisconnect
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from steertui.common.errors import UserError

T = TypeVar("T")

MAX_BODY = 256_000

_CONTENT_POLICY = b"default-src 'self'; img-src data:; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
_HEADERS = [
    (b"content-security-policy", _CONTENT_POLICY),
    (b"referrer-policy", b"same-origin"),
    (b"x-content-type-options", b"nosniff"),
    (b"cache-control", b"no-store"),
]


class RefusalError(Exception):
    """A refused request. It is answered in the shape of OpenAI's errors, which the pages read too."""

    def __init__(self, status: int, message: str, code: str | None = None, param: str | None = None) -> None:
        client_fault = "rate_limit_error" if status == 429 else "invalid_request_error"
        kind = "server_error" if status >= 500 else client_fault
        self.status, self.body = status, {"error": {"message": message, "type": kind, "param": param, "code": code}}

    def response(self) -> JSONResponse:
        return JSONResponse(self.body, self.status, {"retry-after": "5"} if self.status in (429, 503) else None)


@contextmanager
def refusing(param: str | None = None) -> Iterator[None]:
    """Turn a UserError into a refusal, which may name the parameter that is at fault."""
    try:
        yield
    except UserError as error:
        raise RefusalError(400, str(error), param and "invalid_value", param) from None


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


class Guard:
    """Refuses a request that another site's page has made, or that came by a name which that site controls."""

    def __init__(self, app: ASGIApp, host: str) -> None:
        self._app, self._public = app, not is_loopback(host)
        machine = socket.gethostname().lower()
        self._names = {host.lower(), machine, f"{machine}.local", "host.docker.internal"} if self._public else set()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                message["headers"] = [*message["headers"], *_HEADERS]
            await send(message)

        headers, app = Request(scope).headers, self._app
        host, origin = headers.get("host", ""), headers.get("origin")
        if not self._ours(host):
            problem = "This server doesn't answer to that name. Use the address that it printed."
            app = RefusalError(403, problem).response()
        elif origin is not None and origin.lower() not in (f"http://{host}".lower(), f"https://{host}".lower()):
            app = RefusalError(403, "Requests from other sites' pages are refused.").response()
        await app(scope, receive, with_headers)

    def _ours(self, host: str) -> bool:
        try:
            name = urlsplit(f"//{host}").hostname or ""
            # No site can make a bare address point elsewhere.
            return is_loopback(name) or name in self._names or (self._public and bool(ipaddress.ip_address(name)))
        except ValueError:
            return False


def has_key(request: Request, key: str, given: str | None = None) -> bool:
    given = request.headers.get("authorization", "").partition(" ")[2] if given is None else given
    return secrets.compare_digest(given.encode(), key.encode())


def require_key(request: Request, key: str) -> None:
    if not has_key(request, key):
        problem = "This needs the desk's key. It is in the link that steertui printed."
        raise RefusalError(401, problem, "invalid_api_key")


async def read_json(request: Request, shape: type[T]) -> T:
    too_large = RefusalError(413, f"A request has {MAX_BODY:,} bytes at most.", "request_too_large")
    body = b""
    if int(request.headers.get("content-length", 0)) > MAX_BODY:
        raise too_large
    try:
        async for chunk in request.stream():
            if len(body := body + chunk) > MAX_BODY:
                raise too_large
        return msgspec.json.decode(body, type=shape)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError, ClientDisconnect) as error:
        raise RefusalError(400, f"The request isn't the JSON that was expected: {error}") from None
