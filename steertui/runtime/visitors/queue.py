"""Queue the visitors' requests. Any thread may join, leave and look; only the worker takes from the queue."""

import itertools
import threading
from collections.abc import Callable
from typing import Literal

from steertui.common.errors import UserError
from steertui.runtime.visitors.requests import Rejected, Visitor, VisitorRequest, Waiting

MAX_WAITING = 24
MAX_LISTED = 40


class BusyError(UserError):
    """The queue can't take this request now."""


class RequestQueue:
    def __init__(self, wake: Callable[[], None]) -> None:
        self._wake = wake
        self._lock = threading.Lock()
        self._numbers = itertools.count(1)
        # Each is swapped whole, so that it can be read without the lock.
        self.waiting: tuple[VisitorRequest, ...] = ()
        self.current: VisitorRequest | None = None
        self.recent: tuple[Visitor, ...] = ()
        self.paused = False

    def visitor(self, kind: Literal["visitor", "API"], owner: str) -> Visitor:
        return Visitor(next(self._numbers), kind, owner)

    def join(self, request: VisitorRequest) -> None:
        with self._lock:
            pending = filter(None, (self.current, *self.waiting))
            if any(other.visitor is request.visitor and not other.gone for other in pending):
                raise BusyError("Your last message is still being answered.")
            if len(self.waiting) >= MAX_WAITING:
                raise BusyError(f"{MAX_WAITING} people are waiting already. Try again in a minute.")
            request.visitor.message = request.message
            self.waiting += (request,)
            listed = (*(visitor for visitor in self.recent if visitor is not request.visitor), request.visitor)
            for visitor in listed[:-MAX_LISTED]:
                visitor.reply, visitor.message = None, ""
            self.recent = listed[-MAX_LISTED:]
            request.notify(Waiting(len(self.waiting)))
        self._wake()

    def leave(self, request: VisitorRequest) -> None:
        with self._lock:
            request.gone = True
            self._remove(request)
        self._wake()

    def stop(self) -> None:
        """End the reply that is being generated."""
        if request := self.current:
            self.leave(request)

    def pause(self, paused: bool) -> None:
        """Stop taking requests, or start again. The reply that is being generated goes on."""
        self.paused = paused
        self._wake()

    @property
    def has_next(self) -> bool:
        return bool(self.waiting) and not self.paused

    def take(self) -> None:
        """Make the first waiting request the current one, unless the queue is paused."""
        with self._lock:
            if self.has_next:
                request = self.current = self.waiting[0]
                self._remove(request)

    def close(self) -> None:
        with self._lock:
            waiting, self.waiting = self.waiting, ()
        for request in waiting:
            request.notify(Rejected("The chat has closed."))

    def _remove(self, request: VisitorRequest) -> None:
        if request in self.waiting:
            at = self.waiting.index(request)
            self.waiting = self.waiting[:at] + self.waiting[at + 1 :]
            for place, behind in enumerate(self.waiting[at:], at + 1):
                behind.notify(Waiting(place))
