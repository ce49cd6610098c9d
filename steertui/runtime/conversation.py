"""Run one session with one model. Every event is logged before anyone sees it."""

import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import cache
from pathlib import Path

from msgspec import structs

from steertui.common import notices
from steertui.common.errors import UserError
from steertui.engine.decoding.prefix_cache import PrefixCache
from steertui.engine.lanes import STEERED
from steertui.engine.planning import plan
from steertui.engine.record.events import Ending, Event, LaneEnded
from steertui.engine.record.transcript import Reply, Transcript
from steertui.engine.reply import generate_reply
from steertui.engine.requests import MessageRequest, Request
from steertui.model.backends.sampling import OVERFLOW
from steertui.model.model import Model
from steertui.sessions import earlier_prompts
from steertui.sessions.format import summarise
from steertui.sessions.writer import LogError, Writer
from steertui.steering.state import Setting, Steering, SteeringState


class Conversation:
    def __init__(
        self,
        model: Model,
        steering: Steering,
        show: Callable[[Event], None],
        resume: Path | None = None,
        prefix_cache: PrefixCache | None = None,
        notify: Callable[[str], None] | None = None,
    ) -> None:
        """`notify` gets the notices about a reply's options. By default each is shown once in a session."""
        self._notify = notify or cache(notices.show)
        self._model = model
        self._steering = steering
        self._show = show
        self._steps: Iterator[float | None] | None = None
        self._writer: Writer | None = None
        self._title = ""
        self._moves: dict[int, Mapping[str, Setting]] = {}
        self._prefix_cache = prefix_cache or PrefixCache()
        self.transcript = Transcript()
        if resume:
            self._writer, session = Writer.reopen(resume)
            self.transcript, self._title = session.transcript, session.title

    @property
    def path(self) -> Path | None:
        """The session's file, or None until the first reply starts."""
        return self._writer.path if self._writer else None

    @property
    def busy(self) -> bool:
        """Whether any lane is still open."""
        return self._steps is not None

    def start(self, request: Request, sent: SteeringState | None = None) -> Reply:
        """Cut what is still being generated, and begin a reply. `sent` is the state when it was asked for."""
        started = plan(self._model, self.transcript, request, self._steering.state)
        sampling = started.options.sampling()
        if sampling.truncations() and not sampling.temperature:
            unused = " and ".join(name.replace("_", "-") for name in sampling.truncations())
            self._notify(f"The reply is greedy, so it makes no use of {unused}. Give a temperature above 0.")
        self.end("cut")
        shared = os.path.commonprefix(started.prompts())
        prefix = self._prefix_cache.recall(started.options.unpushed_start(shared))
        started = structs.replace(started, reused=prefix[1] if prefix else 0)
        self._moves = dict(request.moves) if isinstance(request, MessageRequest) else {}
        self.make_due_moves(0)

        def read_state(index: int) -> SteeringState:
            state = self._steering.state
            if sent and index == 0 and (started.options.pushes_prompt or started.sweep):
                return replace(state, settings=sent.settings)
            return state

        self._emit(started)
        model = earlier_prompts.as_logged(self._model, started)  # A branch goes on as its trunk began.
        self._steps = generate_reply(model, self.transcript, read_state, self._emit, prefix, self._prefix_cache)
        return self.transcript.replies[-1]

    def make_due_moves(self, index: int | None = None) -> None:
        """Move the faders as the request asks for the token of this index, by default the next one."""
        if index is None:
            index = len(self.transcript.replies[-1].tokens)
        if move := self._moves.pop(index, None):
            self._steering.set(move)

    def step(self) -> float | None:
        """Run one forward pass. During the prefill, return its progress."""
        assert self._steps
        self.make_due_moves()
        try:
            progress = next(self._steps)
        except Exception:
            self._prefix_cache.forget()  # If memory ran out, the cache is what fills it.
            self.end("error")
            raise
        reply = self.transcript.replies[-1]
        if all(reply.endings) or (reply.endings[STEERED] == "error" and not reply.generating):
            self.end("cut")
            if "error" in reply.endings:
                raise UserError(OVERFLOW)
        return progress

    def end(self, reason: Ending) -> None:
        """Close the lanes that are open. Those beside a finished steered lane are cut, whatever the reason."""
        if not self._steps:
            return
        self._steps = None
        reply = self.transcript.replies[-1]
        if reason == "stopped" and not reply.generating:
            reason = "cut"
        # Every token is in the log by now. A log without the rest still opens, with the reply interrupted.
        for ended in [LaneEnded(lane, reason) for lane, ending in enumerate(reply.endings) if not ending]:
            with suppress(LogError):
                self._log().append(ended)
            self.transcript.apply(ended)
            self._show(ended)
        with suppress(LogError):
            self.retitle(self._title)

    def retitle(self, title: str) -> None:
        self._title = title
        self._log().append(summarise(self.transcript, title))
        self._log().sync()

    def close(self) -> None:
        self.end("stopped")
        if self._writer:
            self._writer.close()
            self._writer = None

    def _log(self) -> Writer:
        assert self._writer, "no reply has started"
        return self._writer

    def _emit(self, event: Event) -> None:
        if self._writer:
            self._writer.append(event)
        else:
            self._writer = Writer.create(event)
        self.transcript.apply(event)
        self._show(event)
