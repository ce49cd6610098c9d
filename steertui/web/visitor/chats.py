"""Keep the visitors' chats. A message and its reply belong to the chat, and so outlive the connection that sent it."""

from dataclasses import dataclass
from functools import cached_property, partial

from steertui.common.errors import UserError
from steertui.engine.lanes import STEERED
from steertui.engine.record.transcript import Reply
from steertui.runtime.service import Service
from steertui.runtime.visitors.requests import Ended, Rejected, TextAdded, Update, Visitor, VisitorRequest, Waiting
from steertui.sessions import markdown_html
from steertui.web.guard import RefusalError
from steertui.web.presenter.room import Room
from steertui.web.visitor import chat_files
from steertui.web.visitor.chat_files import LoggedTurn

MAX_TURNS = 50
_MOST_IN_MEMORY = 2000

_OUTCOMES = {"end": {"end": "stop"}, "limit": {"end": "length"}, "context": {"end": "length"}}
"""What a visitor is told of a logged reply, by its ending. With any other, it was interrupted."""


@dataclass(eq=False)
class Turn:
    """One message and its reply. The worker's thread fills it in, and sets `outcome` last."""

    id: str
    message: str
    place: int = 0
    logged: LoggedTurn | None = None
    """This is None until the reply begins."""
    text: str = ""
    outcome: dict[str, str] | None = None
    """Either `end`, with the reason, or `problem`."""

    @cached_property
    def html(self) -> str:
        """The HTML of a reply that is over."""
        return markdown_html.render(self.text)

    @property
    def dropped(self) -> bool:
        """Whether it left the queue without a reply. It is then no part of the chat."""
        return bool(self.outcome) and not self.logged


class Chat:
    def __init__(self, service: Service, room: Room, secret: str, stored: list[tuple[LoggedTurn, Reply]]) -> None:
        self._service, self._room, self._secret = service, room, secret
        self._visitor = Visitor("visitor", secret)
        self._request: VisitorRequest | None = None
        self.turns: list[Turn] = []
        for logged, reply in stored:
            outcome = _OUTCOMES.get(reply.endings[STEERED] or "", {"problem": "The reply was interrupted."})
            text = reply.thinking_and_answer()[1]
            self.turns.append(Turn(logged.id, reply.started.message, logged=logged, text=text, outcome=outcome))
            self._visitor.path = logged.path
            self._visitor.turns += 1

    @property
    def busy(self) -> bool:
        return any(not turn.outcome for turn in self.turns)

    def send(self, message_id: str, message: str) -> None:
        """Queue a message, unless one with this id has come before."""
        if any(turn.id == message_id for turn in self.turns):
            return
        if self._visitor.turns >= MAX_TURNS:
            raise RefusalError(413, f"A chat has {MAX_TURNS} turns at most. Start a new one.")
        turn = Turn(message_id, message)
        history = tuple((earlier.message, earlier.text) for earlier in self.turns if earlier.logged)
        request = VisitorRequest(self._visitor, message, partial(self._update, turn), history, id=message_id)
        self._room.enqueue(request)
        self.turns, self._request = [*(earlier for earlier in self.turns if not earlier.dropped), turn], request

    def stop(self) -> None:
        if self._request:
            self._service.visitor_queue.stop(self._request)

    def _update(self, turn: Turn, update: Update) -> None:
        match update:
            case Waiting(place):
                turn.place = place
            case TextAdded(text):
                if not turn.logged:
                    self._store(turn)
                turn.text += text
            case Ended(reason):
                turn.outcome = {"end": reason}
            # When the server closes, the page is told nothing. It keeps its message, and tries until one is back.
            case Rejected(problem) if not self._service.visitor_queue.closed:
                turn.outcome = {"problem": problem}

    def _store(self, turn: Turn) -> None:
        assert self._visitor.path and self._visitor.reply
        logged = LoggedTurn(turn.id, self._visitor.path.name, self._visitor.reply.id)
        try:
            chat_files.save(self._secret, [*(earlier.logged for earlier in self.turns if earlier.logged), logged])
        except UserError as error:
            self._service.warn(f"The chat of {self._visitor} won't come back after a restart. {error}")
        turn.logged = logged


class Chats:
    """The chats by their secrets. One that isn't in memory is read from its file."""

    def __init__(self, service: Service, room: Room) -> None:
        self._service, self._room = service, room
        self._chats: dict[str, Chat] = {}

    def find(self, secret: str) -> Chat | None:
        if secret not in self._chats:
            try:
                stored = list(chat_files.read(secret))
            except UserError as error:  # The cause names a file, so only the presenter gets it.
                self._service.warn(str(error))
                raise RefusalError(409, "This chat can't be opened. Start a new one.") from None
            if stored:
                self._remember(secret, Chat(self._service, self._room, secret, stored))
        return self._chats.get(secret)

    def send(self, secret: str, message_id: str, message: str) -> Chat:
        chat = self.find(secret) or Chat(self._service, self._room, secret, [])
        chat.send(message_id, message)
        self._remember(secret, chat)
        return chat

    def _remember(self, secret: str, chat: Chat) -> None:
        self._chats[secret] = self._chats.pop(secret, chat)  # Move it to the end, so that the idlest chat is dropped.
        if len(self._chats) > _MOST_IN_MEMORY:
            del self._chats[next(other for other, kept in self._chats.items() if not kept.busy)]
