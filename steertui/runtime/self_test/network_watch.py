"""Notice any use of the network by Python code in this process, through the interpreter's audit events."""

import socket
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

_SENDING = ("socket.connect", "socket.sendto", "socket.sendmsg")
_LOOKING_UP = ("socket.getaddrinfo", "socket.gethostbyname", "socket.gethostbyaddr", "socket.getnameinfo")
_watchers: list[list[str]] = []


@contextmanager
def network_calls() -> Iterator[list[str]]:
    """Collect the name of each call in a list. Addresses are left out, since they may be private."""
    _install_hook()
    calls: list[str] = []
    _watchers.append(calls)
    try:
        yield calls
    finally:
        _watchers.pop()


@cache
def _install_hook() -> None:
    """An audit hook can't be removed, so one is installed for good."""
    sys.addaudithook(_note)


def _note(event: str, arguments: tuple[Any, ...]) -> None:
    if not _watchers:
        return
    if event in _LOOKING_UP or (event in _SENDING and arguments[0].family in (socket.AF_INET, socket.AF_INET6)):
        _watchers[-1].append(event)
