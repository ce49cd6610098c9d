"""Answer the queued requests in turn, one forward pass at a time. Only the latest visitor's session is open."""

import time
from collections.abc import Callable
from functools import cache

from steertui.common import notices
from steertui.common.errors import UserError, explain
from steertui.engine.decoding.prefix_cache import PrefixCache
from steertui.engine.options import Options
from steertui.engine.planning import TooLongError
from steertui.engine.record.transcript import Transcript
from steertui.engine.requests import MessageRequest
from steertui.model.chat.chat_format import PromptError
from steertui.runtime.conversation import Conversation
from steertui.runtime.runtime import Runtime
from steertui.runtime.service_events import Failed, Listener, SessionLogged, VisitorArrived, VisitorEvent
from steertui.runtime.visitors.answer import Answer
from steertui.runtime.visitors.queue import RequestQueue
from steertui.runtime.visitors.requests import Ended, PromptEnded, Rejected, TextAdded, VisitorRequest
from steertui.runtime.visitors.turns import turns_of
from steertui.sessions import reader
from steertui.steering.state import Steering

_NAP_SECONDS = 0.02
"""The longest that the worker sleeps for a paced token, before it looks for a *Stop* or another task."""


class VisitorHandler:
    def __init__(self, runtime: Runtime, queue: RequestQueue, options: Callable[[], Options], emit: Listener) -> None:
        self._runtime, self._queue, self._options, self._emit = runtime, queue, options, emit
        self._conversation: Conversation | None = None
        self._cache_owner, self._prefix_cache = "", PrefixCache()
        self._sending: Answer | None = None
        self._turns: list[MessageRequest] = []
        """The current request's turns that have yet to start."""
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
            if isinstance(error, PromptError):
                self.close(Rejected(str(error), isinstance(error, TooLongError), error.parameter))
            else:
                if request:
                    request.visitor.path = None  # If its session is the cause, the next message starts another.
                self.close(Rejected("The reply failed. Please send it again."))
        return True

    def close_session(self) -> None:
        """Cut any side lanes, and close the session."""
        conversation, self._conversation, self._sending = self._conversation, None, None
        if conversation:
            path = conversation.path
            conversation.close()
            if path:
                self._emit(SessionLogged(path, own=False))

    def close(self, last: Rejected | Ended) -> None:
        if request := self._queue.current:
            request.visitor.outcome = "answered" if isinstance(last, Ended) else "stopped" if request.gone else "failed"
        self._queue.current = None
        if isinstance(last, Rejected):
            self.close_session()
        if request:
            request.notify(last)

    def _answer(self, request: VisitorRequest) -> None:
        manager, conversation, pace = self._runtime.directions, self._conversation, self._queue.pace
        if request.gone:
            self.close(Rejected("The reply was stopped."))
        elif name := manager.blocking_fader(request.settings):
            manager.step(name)
        elif not (conversation and self._sending):
            self._start(request)
        elif request.visitor.kind == "API":
            conversation.step()
            self._send(request, conversation, self._sending)
        elif pace.run_if_due(conversation.step, conversation.transcript.replies[-1].tokens):
            self._send(request, conversation, self._sending)
        else:
            time.sleep(min(_NAP_SECONDS, pace.seconds_to_wait() or 0))

    def _start(self, request: VisitorRequest) -> None:
        visitor, steering = request.visitor, self._runtime.steering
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
        options = self._options()
        if visitor.kind == "API" and not options.pushes_prompt:  # A program may read its answer from the first token.
            options = options.changed(scope=self._queue.chosen_scope or "last")
        self._turns = turns_of(self._runtime.model, request, options, parent)
        self._emit(VisitorArrived(str(visitor), earlier))
        self._conversation = Conversation(
            self._runtime.model,
            steering,
            lambda event: self._emit(VisitorEvent(event)),
            visitor.path,
            self._prefix_cache,
            self._notify_once,
        )
        self._start_turn(request, self._conversation)

    def _start_turn(self, request: VisitorRequest, conversation: Conversation) -> None:
        visitor = request.visitor
        visitor.reply = conversation.start(self._turns.pop(0))
        visitor.path = conversation.path
        visitor.turns += 1
        self._sending = Answer(self._runtime.model.chat, request, visitor.reply)
        request.notify(TextAdded(""))

    def _send(self, request: VisitorRequest, conversation: Conversation, answer: Answer) -> None:
        for update in answer.updates():
            request.notify(update)
        if not answer.ended:
            return
        if conversation.transcript.replies[-1].generating:
            conversation.end("stopped")
        if self._turns:
            request.notify(PromptEnded(answer.ended))
            self._start_turn(request, conversation)
        else:
            self.close(answer.ended)
