"""Answer the queued requests in turn, one forward pass at a time. Only the latest visitor's session is open."""

from collections.abc import Callable
from functools import cache

from steertui.common import notices
from steertui.common.errors import UserError, explain
from steertui.engine.lanes import STEERED
from steertui.engine.options import Options
from steertui.engine.planning import TooLongError
from steertui.engine.prefix_cache import PrefixCache
from steertui.engine.requests import MessageRequest
from steertui.engine.transcript import Reply, Transcript
from steertui.runtime.conversation import Conversation
from steertui.runtime.runtime import Runtime
from steertui.runtime.service_events import Failed, Listener, SessionLogged, VisitorArrived, VisitorEvent
from steertui.runtime.visitors.queue import RequestQueue
from steertui.runtime.visitors.requests import Ended, Rejected, TextAdded, VisitorRequest, sendable_text
from steertui.sessions import reader
from steertui.steering.state import Steering


class VisitorHandler:
    def __init__(self, runtime: Runtime, queue: RequestQueue, options: Callable[[], Options], emit: Listener) -> None:
        self._runtime, self._queue, self._options, self._emit = runtime, queue, options, emit
        self._conversation: Conversation | None = None
        self._cache_owner, self._prefix_cache = "", PrefixCache()
        self._characters_sent = 0
        self._notify_once = cache(notices.show)

    @property
    def answering(self) -> bool:
        return self._queue.current is not None

    def step(self) -> bool:
        """Take one step, and say whether there was anything to do."""
        if not self.answering and self._queue.has_next:
            self.close_session()
            self._runtime.directions.apply_waiting()
            self._queue.take()
        request = self._queue.current
        if not request and not self._conversation:
            return False
        try:
            if request:
                self._answer(request)
            elif self._conversation and self._conversation.busy:
                self._conversation.step()  # Only side lanes are left.
            else:
                self.close_session()
        except Exception as error:  # The cause may name a file or a fader, so only the presenter gets it.
            self._emit(Failed(f"{request.visitor if request else 'A side lane'}: {explain(error)}"))
            too_long = isinstance(error, TooLongError)
            if request and not too_long:
                request.visitor.path = None  # If its session is the cause, the next message starts another.
            self.close(Rejected(str(error) if too_long else "The reply failed. Please send it again.", too_long))
        return True

    def close_session(self) -> None:
        """Cut any side lanes, and close the session."""
        conversation, self._conversation = self._conversation, None
        if conversation:
            path = conversation.path
            conversation.close()
            if path:
                self._emit(SessionLogged(path, own=False))

    def close(self, last: Rejected | Ended) -> None:
        request, self._queue.current = self._queue.current, None
        if isinstance(last, Rejected):
            self.close_session()
        if request:
            request.notify(last)

    def _answer(self, request: VisitorRequest) -> None:
        manager, conversation = self._runtime.directions, self._conversation
        if request.gone:
            self.close(Rejected("The reply was stopped."))
        elif name := manager.blocking_fader(request.settings):
            manager.step(name)
        elif not conversation:
            self._start(request)
        else:
            conversation.step()
            self._send_new_text(request, conversation, conversation.transcript.replies[-1])

    def _start(self, request: VisitorRequest) -> None:
        visitor, steering, chat = request.visitor, self._runtime.steering, self._runtime.model.chat
        if request.settings is not None:
            steering = Steering(steering.state.zeroed().with_settings(request.settings))
            if lacking := steering.state.unbuilt():
                raise UserError(f"{lacking[0]} has no direction on this model.")
        if self._cache_owner != visitor.owner:
            self._cache_owner, self._prefix_cache = visitor.owner, PrefixCache()
        earlier = reader.read(visitor.path).transcript if visitor.path else Transcript()
        if earlier.replies and earlier.replies[0].started.setup.revision != self._runtime.model.setup.revision:
            earlier, visitor.path = Transcript(), None
        parent = len(earlier.replies) - 1 if earlier.replies else None
        self._emit(VisitorArrived(str(visitor), earlier))
        self._conversation = Conversation(
            self._runtime.model,
            steering,
            lambda event: self._emit(VisitorEvent(event)),
            visitor.path,
            self._prefix_cache,
            self._notify_once,
        )
        changes = {
            name: chat.escape_special(value) if name == "system" else value for name, value in request.options.items()
        }
        history = tuple(
            (chat.escape_special(asked), chat.escape_special(replied)) for asked, replied in request.history
        )
        turn = MessageRequest(
            chat.escape_special(request.message), self._options().changed(**changes), parent, history=history
        )
        visitor.reply = self._conversation.start(turn)
        visitor.path = self._conversation.path
        visitor.turns += 1
        self._characters_sent = 0
        request.notify(TextAdded(""))

    def _send_new_text(self, request: VisitorRequest, conversation: Conversation, reply: Reply) -> None:
        answer = reply.thinking_and_answer(growing=reply.generating)[1]
        text, stopped = sendable_text(answer, request.stops, final=not reply.generating)
        if len(text) > self._characters_sent:
            request.notify(TextAdded(text[self._characters_sent :]))
            self._characters_sent = len(text)
        if stopped:
            conversation.end("stopped")
        if not reply.generating:
            counts = len(reply.started.prompt_ids), len(reply.ids[STEERED])
            self.close(Ended("stop" if stopped or reply.endings[STEERED] == "end" else "length", *counts))
