"""Answer the lobby's visits one at a time, a forward pass at a time. Only the latest guest's session is open."""

from collections.abc import Callable

from steertui.engine.events import STEERED
from steertui.engine.memory import Memory
from steertui.engine.options import Options
from steertui.engine.planning import TooLongError
from steertui.engine.requests import Ask
from steertui.engine.state import Steering
from steertui.engine.transcript import Reply, Transcript
from steertui.errors import UserError, explain
from steertui.sessions import reader
from steertui.studio.bench import Bench
from steertui.studio.conversation import Conversation
from steertui.studio.lobby import Lobby
from steertui.studio.news import Arrived, Failed, Logged, News, Overheard
from steertui.studio.visits import Ended, TurnedAway, Visit, Wrote, released


class Host:
    def __init__(
        self, bench: Bench, lobby: Lobby, options: Callable[[], Options], tell: Callable[[News], None]
    ) -> None:
        self._bench, self._lobby, self._options, self._tell = bench, lobby, options, tell
        self._conversation: Conversation | None = None
        self._memory = ("", Memory())
        self._sent = 0

    @property
    def answering(self) -> bool:
        return self._lobby.current is not None

    def step(self) -> bool:
        """Whether there was anything to do."""
        if not self.answering and self._lobby.wanted:
            self.rest()
            self._bench.library.settle()
            self._lobby.take()
        visit = self._lobby.current
        if not visit and not self._conversation:
            return False
        try:
            if visit:
                self._answer(visit)
            elif self._conversation and self._conversation.busy:
                self._conversation.step()  # The side lanes.
            else:
                self.rest()
        except Exception as error:  # The cause may name a file or a fader, so only the presenter gets it.
            self._tell(Failed(f"{visit.guest if visit else 'A side lane'}: {explain(error)}"))
            too_long = isinstance(error, TooLongError)
            if visit and not too_long:
                visit.guest.path = None  # If its session is the cause, the next message starts another.
            self.close(TurnedAway(str(error) if too_long else "The reply failed. Please send it again.", too_long))
        return True

    def rest(self) -> None:
        """Cut any side lanes, and close the session."""
        conversation, self._conversation = self._conversation, None
        if conversation:
            path = conversation.path
            conversation.close()
            if path:
                self._tell(Logged(path, own=False))

    def close(self, last: TurnedAway | Ended) -> None:
        visit, self._lobby.current = self._lobby.current, None
        if isinstance(last, TurnedAway):
            self.rest()
        if visit:
            visit.tell(last)

    def _answer(self, visit: Visit) -> None:
        library, conversation = self._bench.library, self._conversation
        if visit.gone:
            self.close(TurnedAway("The reply was stopped."))
        elif name := library.needed(visit.settings):
            library.step(name)
        elif not conversation:
            self._start(visit)
        else:
            conversation.step()
            self._pass_on(visit, conversation, conversation.transcript.replies[-1])

    def _start(self, visit: Visit) -> None:
        guest, steering, chat = visit.guest, self._bench.steering, self._bench.model.chat
        if visit.settings is not None:
            steering = Steering(steering.state.zeroed().with_settings(visit.settings))
            if lacking := steering.state.unbuilt():
                raise UserError(f"{lacking[0]} has no direction on this model.")
        if self._memory[0] != guest.owner:
            self._memory = guest.owner, Memory()
        earlier = reader.read(guest.path).transcript if guest.path else Transcript()
        if earlier.replies and earlier.replies[0].started.setup.revision != self._bench.model.setup.revision:
            earlier, guest.path = Transcript(), None
        parent = len(earlier.replies) - 1 if earlier.replies else None
        self._tell(Arrived(str(guest), earlier))
        self._conversation = Conversation(
            self._bench.model, steering, lambda event: self._tell(Overheard(event)), guest.path, self._memory[1]
        )
        changes = {name: chat.inert(it) if name == "system" else it for name, it in visit.options.items()}
        history = tuple((chat.inert(asked), chat.inert(replied)) for asked, replied in visit.history)
        ask = Ask(chat.inert(visit.message), self._options().changed(**changes), parent, history=history)
        guest.reply, self._sent = self._conversation.start(ask), 0
        guest.path, guest.turns = self._conversation.path, guest.turns + 1
        visit.tell(Wrote(""))

    def _pass_on(self, visit: Visit, conversation: Conversation, reply: Reply) -> None:
        text, stopped = released(reply.thinking_and_answer()[1], visit.stops, final=not reply.writing)
        if len(text) > self._sent:
            visit.tell(Wrote(text[self._sent :]))
            self._sent = len(text)
        if stopped:
            conversation.end("stopped")
        if not reply.writing:
            counts = len(reply.started.prompt_ids), len(reply.ids[STEERED])
            self.close(Ended("stop" if stopped or reply.endings[STEERED] == "end" else "length", *counts))
