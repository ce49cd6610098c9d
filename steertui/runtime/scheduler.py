"""Decide what one loaded model does next. Only the worker's thread calls the scheduler."""

from collections.abc import Callable, Sequence

from steertui.common.errors import UserError, explain
from steertui.common.jobs import Job
from steertui.directions.reports.card import card
from steertui.engine.options import Options
from steertui.engine.requests import MessageRequest, Request
from steertui.runtime import service_events as events
from steertui.runtime.feature_search import FeatureSearch
from steertui.runtime.pace import Pace
from steertui.runtime.runtime import Runtime
from steertui.runtime.service_events import Listener, ServiceEvent
from steertui.runtime.topic_check import check_topic
from steertui.runtime.visitors.handler import VisitorHandler
from steertui.runtime.visitors.queue import RequestQueue
from steertui.runtime.visitors.requests import Rejected
from steertui.steering.state import Setting, SteeringState


class Scheduler:
    def __init__(
        self,
        runtime: Runtime,
        queue: RequestQueue,
        options: Callable[[], Options],
        emit: Listener,
        pace: Pace | None = None,
    ) -> None:
        self._pace = pace or Pace()
        self.runtime, self._queue, self._emit = runtime, queue, emit
        self._handler = VisitorHandler(runtime, queue, options, emit)
        self._feature_search = FeatureSearch(runtime)
        self._query: tuple[Job[ServiceEvent], Callable[[str], ServiceEvent]] | None = None
        """The job that an open dialog waits for, and how to tell that dialog of a failure."""
        self._topic_check: Job[events.TopicChecked] | None = None
        self._confirmation: tuple[str, Job[events.Confirmed]] | None = None

    def step(self, selected: Sequence[str]) -> bool:
        """Run one forward pass if there is anything to do, and say whether there was."""
        try:
            return self._step_most_urgent(selected)
        finally:
            self.runtime.directions.report_if_paused()

    def seconds_to_rest(self) -> float | None:
        """After a step that found nothing to do, give the time until a paced reply's next token, if one is to come."""
        return self._pace.seconds_to_wait() if self._held_back else None

    def start(self, request: Request, sent: SteeringState) -> None:
        if isinstance(request, MessageRequest) and request.sweep:
            self.runtime.directions.ask_for(request.sweep.name)
            if request.sweep.name not in sent.directions:
                raise UserError(f"{request.sweep.name} has no direction yet, so it can't be swept.")
        self.runtime.conversation.end("cut")
        self.runtime.directions.apply_waiting()
        self.runtime.conversation.start(request, sent)
        self.report_logged()

    def stop(self) -> None:
        self._topic_check = None  # Another session may be opened next.
        self.runtime.conversation.end("stopped")
        self.report_logged()

    def retitle(self, title: str) -> None:
        self.runtime.conversation.retitle(title)
        self.report_logged()

    def confirm(self, name: str, setting: Setting, options: Options) -> None:
        """Start confirming a fader. This replaces any earlier confirmation, whose replies are kept."""
        from steertui.runtime.confirm_fader import confirm_fader

        self._drop_confirmation()
        self._confirmation = name, confirm_fader(self.runtime, name, setting, options)

    def search_features(self, query: events.FeatureQuery) -> None:
        """Start answering a query about an SAE's features. This replaces any earlier query."""

        def report(doing: str, progress: float | None) -> None:
            self._emit(events.FeaturesFound(f"{doing}…" + ("" if progress is None else f" {progress:.0%}")))

        job = self._feature_search.answer(query, report)
        self._query = job, lambda problem: events.FeaturesFound(problem, failed=True)

    def make_card(self, name: str, text: str) -> None:
        """Start making a direction's card. This replaces any earlier query."""

        def job() -> Job[events.CardMade]:
            directions = self.runtime.directions
            _, stored = directions.concept_and_stored(name)
            return events.CardMade((yield from card(self.runtime.model, stored, directions.built(), text)))

        self._query = job(), lambda problem: events.CardMade(problem=problem)

    def report_logged(self) -> None:
        if path := self.runtime.conversation.path:
            self._emit(events.SessionLogged(path))

    def close(self) -> None:
        self._drop_confirmation()
        self._handler.close(Rejected("The chat was interrupted. Please send it again in a moment."))
        self.runtime.conversation.close()

    @property
    def _generating(self) -> bool:
        conversation = self.runtime.conversation
        return conversation.busy and conversation.transcript.replies[-1].generating

    @property
    def _held_back(self) -> bool:
        """Whether the presenter's reply is paused or paced. A sweep never is, since no fader can act on it."""
        replies = self.runtime.conversation.transcript.replies
        return self._pace.limited and self._generating and not replies[-1].started.sweep

    def _step_most_urgent(self, selected: Sequence[str]) -> bool:
        """A reply is generated to its end. Then come the presenter, the visitors, side lanes, and background jobs.

        A reply that is held back comes after the visitors, so that they never wait for it.
        """
        conversation = self.runtime.conversation
        if self._handler.answering:
            return self._handler.step()
        if self._generating and not self._held_back:
            self._handler.close_session()
        elif self._query:
            if self._advance(*self._query) is None:
                self._query = None
            return True
        elif self._queue.has_next and conversation.busy and not self._generating:
            self.stop()
            return True
        elif self._handler.step():
            return True
        if not conversation.busy:
            return self._step_background(selected)
        if not self._held_back:
            self._step_reply()
        elif not self._pace.run_if_due(self._step_reply, conversation.transcript.replies[-1].tokens):
            # A background step between two paced tokens would make them stutter.
            return self._pace.paused and self._step_background(selected)
        return True

    def _step_reply(self) -> None:
        conversation = self.runtime.conversation
        try:
            if (progress := self.runtime.step()) is not None:
                self._emit(events.Progressed("Reading", progress))
        finally:
            if not conversation.busy:
                self.report_logged()
        if not conversation.busy:
            self._topic_check = check_topic(conversation.transcript.replies[-1])

    def _step_background(self, selected: Sequence[str]) -> bool:
        manager = self.runtime.directions
        manager.apply_waiting()
        if self._topic_check:
            if self._advance(self._topic_check, events.Failed) is None:
                self._topic_check = None
            return True
        if self._confirmation and not manager.blocking_fader():
            confirming, job = self._confirmation
            if (progress := self._advance(job, lambda problem: events.Confirmed(confirming, problem))) is None:
                self._confirmation = None
            else:
                self._emit(events.Confirming(confirming, progress))
            return True
        if name := manager.blocking_fader() or manager.next_idle_job(selected):
            manager.step(name)
        return name is not None

    def _advance(self, job: Job[ServiceEvent], failed: Callable[[str], ServiceEvent]) -> float | None:
        """Take one step of a job. Return its progress, or None once its result has been emitted."""
        try:
            return next(job)
        except StopIteration as stop:
            self._emit(stop.value)
        except Exception as error:  # The chat goes on, whatever went wrong here.
            self._emit(failed(explain(error)))
        return None

    def _drop_confirmation(self) -> None:
        if self._confirmation:
            _, job = self._confirmation
            job.close()
            self._confirmation = None
