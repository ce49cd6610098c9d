"""The queue of visits. Any thread may join, leave and look; the worker takes from it."""

import itertools
import threading
from collections.abc import Callable
from typing import Literal

from steertui.errors import UserError
from steertui.studio.visits import Guest, TurnedAway, Visit, Waiting

MOST_WAITING = 24
LISTED = 40


class BusyError(UserError):
    pass


class Lobby:
    def __init__(self, wake: Callable[[], None]) -> None:
        self._wake = wake
        self._lock = threading.Lock()
        self._numbers = itertools.count(1)
        # Each is swapped whole, so that it can be read without the lock.
        self.waiting: tuple[Visit, ...] = ()
        self.current: Visit | None = None
        self.recent: tuple[Guest, ...] = ()
        self.paused = False

    def guest(self, kind: Literal["visitor", "API"], owner: str) -> Guest:
        return Guest(next(self._numbers), kind, owner)

    def join(self, visit: Visit) -> None:
        with self._lock:
            if any(it and it.guest is visit.guest and not it.gone for it in (self.current, *self.waiting)):
                raise BusyError("Your last message is still being answered.")
            if len(self.waiting) >= MOST_WAITING:
                raise BusyError(f"{MOST_WAITING} people are waiting already. Try again in a minute.")
            visit.guest.message = visit.message
            self.waiting += (visit,)
            *older, _ = listed = (*(it for it in self.recent if it is not visit.guest), visit.guest)
            for guest in older[: -LISTED + 1]:
                guest.reply, guest.message = None, ""
            self.recent = listed[-LISTED:]
            visit.tell(Waiting(len(self.waiting)))
        self._wake()

    def leave(self, visit: Visit) -> None:
        with self._lock:
            visit.gone = True
            self._remove(visit)
        self._wake()

    def stop(self) -> None:
        """End the reply that is being written."""
        if visit := self.current:
            self.leave(visit)

    def pause(self, paused: bool) -> None:
        """The reply that is being written goes on."""
        self.paused = paused
        self._wake()

    @property
    def wanted(self) -> bool:
        return bool(self.waiting) and not self.paused

    def take(self) -> Visit | None:
        with self._lock:
            if visit := self.waiting[0] if self.wanted else None:
                self.current = visit
                self._remove(visit)
            return visit

    def close(self) -> None:
        with self._lock:
            waiting, self.waiting = self.waiting, ()
        for visit in waiting:
            visit.tell(TurnedAway("The chat has closed."))

    def _remove(self, visit: Visit) -> None:
        if visit in self.waiting:
            at = self.waiting.index(visit)
            self.waiting = self.waiting[:at] + self.waiting[at + 1 :]
            for place, behind in enumerate(self.waiting[at:], at + 1):
                behind.tell(Waiting(place))
