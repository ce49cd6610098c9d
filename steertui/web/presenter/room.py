"""Carry a talk over a restart: what the presenter had set, and the order of the queue.

Only *Hide chats* comes back by itself. The next start may be for another purpose, so the desk merely offers the other
settings. docs/presenting.md has the file's format.
"""

import threading
import time
from collections.abc import Mapping
from typing import Annotated, Any

import msgspec
from msgspec import structs

from steertui.common import files, paths
from steertui.common.errors import UserError
from steertui.runtime.service import Service
from steertui.runtime.visitors.requests import VisitorRequest
from steertui.steering import versioned_json
from steertui.steering.presets import Preset
from steertui.steering.state import Setting
from steertui.web import queue_bridge
from steertui.web.presenter.stage import Stage

FORMAT = 1

_TALK_SECONDS = 3 * 3600
"""A room that last changed longer ago than this belongs to another talk."""
_SAVE_SECONDS = 0.5
_RETURN_SECONDS = 2.0
"""The time in which every open page finds the server again: see `backOff` in `stream.js`."""


class _Settings(msgspec.Struct, omit_defaults=True):
    """None stands for a setting that is as it was at the start."""

    system: str | None = None
    faders: dict[str, Setting] | None = None
    pace: Annotated[float, msgspec.Meta(ge=0.1, le=1000)] | None = None
    paused: bool | None = None


class _File(msgspec.Struct):
    format: int
    time: float = 0.0
    hides_chats: bool = False
    settings: _Settings = msgspec.field(default_factory=_Settings)
    waiting: tuple[str, ...] = ()


class Room:
    def __init__(self, service: Service, stage: Stage, port: int) -> None:
        """A browser keeps a chat for one port, so each port has a room of its own."""
        self._service, self._stage, self._queue = service, stage, service.visitor_queue
        self._path = paths.home() / "rooms" / f"{port}.json"
        self._lock, self._closed = threading.RLock(), threading.Event()
        self._at_start = self._settings()
        try:
            earlier, self._readable = versioned_json.read(self._path, _File(FORMAT), FORMAT), True
        except UserError as error:
            earlier, self._readable = _File(FORMAT, hides_chats=True), False
            service.warn(f"Chats are hidden from the stage, and the room won't be kept over a restart. {error}")
        stage.shows_chats = not earlier.hides_chats
        if earlier.hides_chats and self._readable:
            service.warn("Chats are still hidden from the stage. The desk can show them again.")
        self._saved, self._ends_at = structs.replace(earlier, time=0.0), earlier.time + _TALK_SECONDS
        set_before = structs.asdict(earlier.settings).items()
        self._reset = {name: value for name, value in set_before if value not in (None, self._at_start[name])}
        if "faders" in self._reset:
            self._reset["faders"] = _differing(self._reset["faders"], self._at_start["faders"])
        self._order = earlier.waiting
        self._returned: set[str] = set()
        self.save()
        threading.Thread(target=self._keep_saving, name="steertui-room", daemon=True).start()

    def what_was_reset(self) -> list[str]:
        """Name the settings that the restart has reset, and that are still on offer."""
        reset = _Settings(**self._reset)
        named = [
            (reset.system, f"the system prompt “{reset.system}”" if reset.system else "having no system prompt"),
            (reset.faders, f"the faders ({Preset('', reset.faders or {})})"),
            (reset.pace, f"the pace of {reset.pace or 0:g} tokens a second"),
            (reset.paused, "the queue's pause"),
        ]
        return [words for value, words in named if value is not None]

    def restore(self) -> None:
        with self._lock:
            reset, service = _Settings(**self._reset), self._service
            if reset.system is not None:
                service.options = structs.replace(service.options, system=reset.system)
            faders, known = reset.faders or {}, service.settable()
            service.steering.set({name: setting for name, setting in faders.items() if name in known})
            if reset.pace:
                self._queue.pace.set_rate(reset.pace)
            if reset.paused:
                self._queue.pause(True)
            self.dismiss()
            if lacking := {name: setting for name, setting in faders.items() if name not in known}:
                self._reset = {"faders": lacking}
                service.warn(f"There is no fader {min(lacking)} here, so its setting is still on offer.")

    def dismiss(self) -> None:
        with self._lock:
            self._reset = {}

    def enqueue(self, request: VisitorRequest) -> None:
        """Queue a page's message. One that was waiting before the restart gets its place back."""
        with self._lock:
            if request.id in self._order and request.id not in self._returned:
                queue_bridge.require_model(self._service)
                if not self._returned:
                    self._hold_pages()
                self._returned.add(request.id)
                request.rank = self._order.index(request.id)
            queue_bridge.enqueue(self._service, request)
            self.save()

    def save(self) -> None:
        with self._lock:
            if time.time() > self._ends_at:
                self._reset, self._order = {}, ()
            now, at_start = self._settings(), self._at_start
            changed = {name: value for name, value in now.items() if value != at_start[name]}
            # What is still on offer is kept, so that a second restart loses nothing either.
            offered = self._reset.get("faders", {})
            self._reset = {name: value for name, value in self._reset.items() if name not in changed}
            # A stray touch moves a fader, so the saved ones stay on offer until all of them are back.
            if offered.keys() & _differing(offered, now["faders"]).keys():
                self._reset["faders"] = offered
                faders = at_start["faders"] | offered | _differing(now["faders"], at_start["faders"])
                changed["faders"] = _differing(faders, {})
            room = _File(FORMAT, 0.0, not self._stage.shows_chats, _Settings(**self._reset | changed), self._waiting())
            if room != self._saved and self._readable:
                self._saved = room
                self._write(room)

    def close(self) -> None:
        self.save()
        self._closed.set()

    def _keep_saving(self) -> None:
        # The terminal and the control file change settings too, and tell nobody.
        while not self._closed.wait(_SAVE_SECONDS):
            self.save()

    def _settings(self) -> dict[str, Any]:
        service, queue = self._service, self._queue
        faders = dict(service.steering.state.settings)
        return {"system": service.options.system, "faders": faders, "pace": queue.pace.rate, "paused": queue.paused}

    def _waiting(self) -> tuple[str, ...]:
        queued = [request.id for request in self._queue.places() if request.id]
        if self._queue.closed:  # Closing empties the queue, but the pages keep their messages.
            return self._saved.waiting
        earlier = [message for message in self._order if message in queued or message not in self._returned]
        return tuple(dict.fromkeys([*earlier, *queued]))

    def _hold_pages(self) -> None:
        """The talk goes on. Wait for the other pages, and for the presenter if the restart has reset anything."""
        self._queue.delay_pages(_RETURN_SECONDS)
        if self._reset and not self._queue.paused:
            self._queue.pause(True, pages_only=True)
            self._service.warn(
                "Messages from before the restart are waiting, so the queue is paused for visitors. "
                "Check the settings on the desk, and then resume it."
            )

    def _write(self, room: _File) -> None:
        try:
            files.replace(self._path, msgspec.json.encode(structs.replace(room, time=time.time())) + b"\n")
        except UserError as error:
            self._service.warn(f"The desk's settings and the queue won't come back after a restart. {error}")


def _differing(faders: Mapping[str, Setting], others: Mapping[str, Setting]) -> dict[str, Setting]:
    """Return the settings in `faders` that differ from the others. A fader that either leaves out is at rest."""
    settings = {name: faders.get(name, Setting()) for name in sorted({*faders, *others})}
    return {name: setting for name, setting in settings.items() if setting != others.get(name, Setting())}
