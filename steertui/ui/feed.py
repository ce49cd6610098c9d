"""What the live screen knows of the worker, kept up to date from its news."""

from collections.abc import Iterator
from pathlib import Path
from queue import SimpleQueue

from steertui.directions.direction import Direction
from steertui.engine.events import LaneEnded, ReplyStarted, StateChanged, TokenWritten
from steertui.engine.requests import Request
from steertui.engine.transcript import Reply, Transcript
from steertui.model.setup import Choice, Setup
from steertui.studio.news import (
    Arrived,
    Failed,
    Loaded,
    LoadFailed,
    Logged,
    News,
    Overheard,
    Progressed,
    Refused,
    Switched,
)


class Feed:
    def __init__(self) -> None:
        self.queue: SimpleQueue[News] = SimpleQueue()
        self.transcript = Transcript()
        self.head: Reply | None = None
        """The reply that the next message follows."""
        self.shown: Reply | None = None
        """The head, unless the user is looking at a sweep or at an earlier turn."""
        self.pending: Request | None = None
        self.wanted: Choice | None = None
        """The model that was last asked for. News of an earlier one may still be on its way."""
        self.setup: Setup | None = None
        self.progress: Progressed | None = None
        self.path: Path | None = None
        self.logging = True
        self.guest: tuple[str, Transcript] | None = None
        """The guest whose chat is shown in place of the user's own."""
        self.following = False
        """Stay with that guest when others are answered."""
        self._overheard = Transcript()
        self._open: Reply | None = None
        self._switches = 0

    @property
    def writing(self) -> bool:
        return bool(self.pending or (self._open and self._open.writing))

    def running(self, reply: Reply | None) -> bool:
        return reply is not None and reply is self._open and not all(reply.endings)

    def toggle_following(self) -> None:
        self.following = not self.following

    def switch(self, transcript: Transcript, head: Reply | None) -> None:
        """Show another session at once. Events of the old one are ignored until the worker has switched too."""
        self._switches += 1
        self.transcript, self.head, self.shown = transcript, head, head
        self._open = self.pending = self.path = self.guest = None

    def drain(self) -> Iterator[News]:
        """Take in all the news there is, so that a backlog never builds up."""
        while not self.queue.empty():
            self._take(news := self.queue.get())
            yield news

    def _take(self, news: News) -> None:
        match news:
            case Direction() | ReplyStarted() | StateChanged() | TokenWritten() | LaneEnded() if not self._switches:
                self.transcript.apply(news)
                self.progress = None
                if isinstance(news, ReplyStarted):
                    self.shown = self._open = self.transcript.replies[-1]
                    self.head = self.head if news.sweep else self.shown
                    self.pending, self.logging, self.guest = None, True, None
            case Switched(transcript):
                self._switches -= 1
                if not self._switches:
                    kept = self.head and self.head.id < len(transcript.replies)
                    self.transcript = transcript
                    self.head = self.shown = transcript.replies[self.head.id] if self.head and kept else None
            case Arrived(who, transcript):
                self._overheard = transcript
                if not (self.following and self.guest and self.guest[0] != who):
                    self.guest = who, transcript
            case Overheard(event):
                self._overheard.apply(event)
            case Logged(path, own=True) if not self._switches:
                self.path = path
            case Progressed():
                self.progress = news
            case Loaded(setup, choice) if choice is self.wanted:
                self.setup, self.progress = setup, None
            case LoadFailed():
                self.progress = None
            case Refused():
                self.pending = None
            case Failed(logging=False):
                self.logging = False
