"""What the live screen knows of the worker, kept up to date from the service's events."""

from collections.abc import Iterator
from pathlib import Path
from queue import SimpleQueue

from steertui.engine.record.events import LaneEnded, ReplyStarted, StateChanged, TokenGenerated
from steertui.engine.record.transcript import Reply, Transcript
from steertui.engine.requests import Request
from steertui.model.setup import LoadOptions, Setup
from steertui.runtime import service_events
from steertui.steering.direction import Direction


class LiveState:
    def __init__(self, load_options: LoadOptions) -> None:
        self.queue: SimpleQueue[service_events.ServiceEvent] = SimpleQueue()
        self.transcript = Transcript()
        self.head: Reply | None = None
        """The reply that the next message follows."""
        self.shown: Reply | None = None
        """The head, unless the user is looking at a sweep or at an earlier turn."""
        self.pending: Request | None = None
        self.load_options = load_options
        """The model that was last asked for. Events of an earlier one may still be on their way."""
        self.setup: Setup | None = None
        self.progress: service_events.Progressed | None = None
        self.path: Path | None = None
        self.logging = True
        self.visitor: tuple[str, Transcript] | None = None
        """The name and transcript of the visitor whose chat is shown in place of the user's own."""
        self.following = False
        """Whether to stay with that visitor when others are answered."""
        self.latest_reply: Reply | None = None
        self.sent: list[str] = []
        """Every message that the user has sent since the app started."""
        self._visitor_transcript = Transcript()
        self._switches = 0  # This counts the session switches that the worker has yet to make.

    @property
    def generating(self) -> bool:
        return bool(self.pending or (self.latest_reply and self.latest_reply.generating))

    def running(self, reply: Reply | None) -> bool:
        return reply is not None and reply is self.latest_reply and not all(reply.endings)

    def toggle_following(self) -> None:
        self.following = not self.following

    def switch(self, transcript: Transcript, head: Reply | None) -> None:
        """Show another session at once. Events of the old one are ignored until the worker has switched too."""
        self._switches += 1
        self.transcript, self.head, self.shown = transcript, head, head
        self.latest_reply = self.pending = self.path = self.visitor = None

    def drain(self) -> Iterator[service_events.ServiceEvent]:
        """Apply and yield every event in the queue, so that a backlog never builds up."""
        while not self.queue.empty():
            self._apply(event := self.queue.get())
            yield event

    def _apply(self, event: service_events.ServiceEvent) -> None:
        match event:
            case Direction() | ReplyStarted() | StateChanged() | TokenGenerated() | LaneEnded() if not self._switches:
                self.transcript.apply(event)
                self.progress = None
                if isinstance(event, ReplyStarted):
                    self.shown = self.latest_reply = self.transcript.replies[-1]
                    self.head = self.head if event.sweep else self.shown
                    self.pending = self.visitor = None
                    self.logging = True
            case service_events.SessionSwitched(transcript):
                self._switches -= 1
                if not self._switches:
                    has_head = self.head and self.head.id < len(transcript.replies)
                    self.transcript = transcript
                    self.head = self.shown = transcript.replies[self.head.id] if self.head and has_head else None
            case service_events.VisitorArrived(name, transcript):
                self._visitor_transcript = transcript
                own_is_open = self.latest_reply and self.latest_reply.generating  # It is paused, or paced.
                if not own_is_open and not (self.following and self.visitor and self.visitor[0] != name):
                    self.visitor = name, transcript
            case service_events.VisitorEvent(reply_event):
                self._visitor_transcript.apply(reply_event)
            case service_events.SessionLogged(path, own=True) if not self._switches:
                self.path = path
            case service_events.TopicChecked(reply, off_topic) if not self._switches:
                self.transcript.replies[reply].off_topic = off_topic
            case service_events.Progressed():
                self.progress = event
            case service_events.ModelLoaded(setup, load_options) if load_options is self.load_options:
                self.setup, self.progress = setup, None
            case service_events.LoadFailed():
                self.progress = None
            case service_events.RequestRefused():
                self.pending = None
            case service_events.Failed(logging=False):
                self.logging = False
