"""What the live screen knows of the worker, kept up to date from its news."""

from collections.abc import Iterator
from pathlib import Path
from queue import SimpleQueue

from steertui.engine.events import LaneEnded, ReplyStarted, StateChanged, TokenGenerated
from steertui.engine.requests import Request
from steertui.engine.transcript import Reply, Transcript
from steertui.model.setup import LoadOptions, Setup
from steertui.runtime.service_events import (
    Failed,
    LoadFailed,
    ModelLoaded,
    Progressed,
    RequestRefused,
    ServiceEvent,
    SessionLogged,
    SessionSwitched,
    VisitorArrived,
    VisitorEvent,
)
from steertui.steering.direction import Direction


class LiveState:
    def __init__(self, load_options: LoadOptions) -> None:
        self.queue: SimpleQueue[ServiceEvent] = SimpleQueue()
        self.transcript = Transcript()
        self.head: Reply | None = None
        """The reply that the next message follows."""
        self.shown: Reply | None = None
        """The head, unless the user is looking at a sweep or at an earlier turn."""
        self.pending: Request | None = None
        self.load_options = load_options
        """The model that was last asked for. News of an earlier one may still be on its way."""
        self.setup: Setup | None = None
        self.progress: Progressed | None = None
        self.path: Path | None = None
        self.logging = True
        self.visitor: tuple[str, Transcript] | None = None
        """The guest whose chat is shown in place of the user's own."""
        self.following = False
        """Stay with that guest when others are answered."""
        self._overheard = Transcript()
        self._open: Reply | None = None
        self._switches = 0

    @property
    def generating(self) -> bool:
        return bool(self.pending or (self._open and self._open.generating))

    def running(self, reply: Reply | None) -> bool:
        return reply is not None and reply is self._open and not all(reply.endings)

    def toggle_following(self) -> None:
        self.following = not self.following

    def switch(self, transcript: Transcript, head: Reply | None) -> None:
        """Show another session at once. Events of the old one are ignored until the worker has switched too."""
        self._switches += 1
        self.transcript, self.head, self.shown = transcript, head, head
        self._open = self.pending = self.path = self.visitor = None

    def drain(self) -> Iterator[ServiceEvent]:
        """Take in all the news there is, so that a backlog never builds up."""
        while not self.queue.empty():
            self._take(service_event := self.queue.get())
            yield service_event

    def _take(self, service_event: ServiceEvent) -> None:
        match service_event:
            case Direction() | ReplyStarted() | StateChanged() | TokenGenerated() | LaneEnded() if not self._switches:
                self.transcript.apply(service_event)
                self.progress = None
                if isinstance(service_event, ReplyStarted):
                    self.shown = self._open = self.transcript.replies[-1]
                    self.head = self.head if service_event.sweep else self.shown
                    self.pending, self.logging, self.visitor = None, True, None
            case SessionSwitched(transcript):
                self._switches -= 1
                if not self._switches:
                    kept = self.head and self.head.id < len(transcript.replies)
                    self.transcript = transcript
                    self.head = self.shown = transcript.replies[self.head.id] if self.head and kept else None
            case VisitorArrived(who, transcript):
                self._overheard = transcript
                if not (self.following and self.visitor and self.visitor[0] != who):
                    self.visitor = who, transcript
            case VisitorEvent(event):
                self._overheard.apply(event)
            case SessionLogged(path, own=True) if not self._switches:
                self.path = path
            case Progressed():
                self.progress = service_event
            case ModelLoaded(setup, load_options) if load_options is self.load_options:
                self.setup, self.progress = setup, None
            case LoadFailed():
                self.progress = None
            case RequestRefused():
                self.pending = None
            case Failed(logging=False):
                self.logging = False
