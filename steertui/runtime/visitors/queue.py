"""Queue the visitors' requests. Any thread may join, leave and look; only the worker takes from the queue."""

import bisect
import itertools
import threading
from collections.abc import Callable

from steertui.common.errors import UserError
from steertui.engine.options import Scope
from steertui.runtime.pace import Pace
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
        self._pause_spares_api = self._pages_delayed = False
        self.closed = False
        self.pace = Pace(wake)
        """It holds back the replies to the visitor's page, and never those to the API."""
        self.chosen_scope: Scope | None = None
        """The scope that the presenter has chosen, if any. Only that keeps the push off a program's first token."""

    def join(self, request: VisitorRequest) -> None:
        with self._lock:
            if any(other.visitor is request.visitor for other in self._places()):
                raise BusyError("Your last message is still being answered.")
            if len(self.waiting) >= MAX_WAITING:
                raise BusyError(f"{MAX_WAITING} people are waiting already. Try again in a minute.")
            visitor = request.visitor
            visitor.number = visitor.number or next(self._numbers)
            visitor.message, visitor.outcome = request.message, "left the queue"
            at = bisect.bisect(self.waiting, request.rank, key=lambda other: other.rank)
            self.waiting = (*self.waiting[:at], request, *self.waiting[at:])
            self._list(visitor)
            self._tell_places(at)
        self._wake()

    def leave(self, request: VisitorRequest) -> None:
        with self._lock:
            request.gone = True
            self._remove(request)
        self._wake()

    def places(self) -> dict[VisitorRequest, int]:
        """List each request's place at one instant, in order. The one that is being answered has 0."""
        with self._lock:
            return self._places()

    def stop(self, request: VisitorRequest | None = None) -> None:
        """End a request's reply, or take it out of the queue and tell its sender. The default is the current one."""
        with self._lock:
            if request := request or self.current:
                request.gone = True
                if request in self.waiting:
                    self._remove(request)
                    request.notify(Rejected("The message was taken out of the queue."))
        self._wake()

    def pause(self, paused: bool, pages_only: bool = False) -> None:
        """Stop taking requests, or start again. The reply that is being generated goes on."""
        self._pause_spares_api, self.paused = pages_only, paused
        self._wake()

    def delay_pages(self, seconds: float) -> None:
        """Take no message of the visitor's page for a moment."""

        def go_on() -> None:
            self._pages_delayed = False
            self._wake()

        self._pages_delayed = True
        threading.Timer(seconds, go_on).start()

    @property
    def has_next(self) -> bool:
        return self._next() is not None

    def take(self) -> None:
        """Make the first waiting request the current one, unless the queue is paused."""
        with self._lock:
            if request := self._next():
                self.current = request
                self._remove(request)

    def close(self) -> None:
        with self._lock:
            waiting, self.waiting, self.closed = self.waiting, (), True
        for request in waiting:
            request.notify(Rejected("The chat has closed."))

    def _next(self) -> VisitorRequest | None:
        held = {"visitor": self.paused or self._pages_delayed, "API": self.paused and not self._pause_spares_api}
        return next((request for request in self.waiting if not held[request.visitor.kind]), None)

    def _places(self) -> dict[VisitorRequest, int]:
        requests = enumerate((self.current, *self.waiting))
        return {request: place for place, request in requests if request and not request.gone}

    def _list(self, newest: Visitor) -> None:
        """Put a visitor last among the recent ones. If that makes too many, drop the oldest who waits for nothing."""
        listed = [*(visitor for visitor in self.recent if visitor is not newest), newest]
        if len(listed) > MAX_LISTED:
            busy = {request.visitor for request in self._places()}
            oldest = next(visitor for visitor in listed if visitor not in busy)
            oldest.reply, oldest.message = None, ""
            listed.remove(oldest)
        self.recent = tuple(listed)

    def _remove(self, request: VisitorRequest) -> None:
        if request in self.waiting:
            at = self.waiting.index(request)
            self.waiting = self.waiting[:at] + self.waiting[at + 1 :]
            self._tell_places(at)

    def _tell_places(self, first: int) -> None:
        for place, request in enumerate(self.waiting[first:], first + 1):
            request.notify(Waiting(place))
