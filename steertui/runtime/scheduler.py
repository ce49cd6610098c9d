"""All that one loaded model has to do, and in what order. Only the worker's thread calls it."""

from collections.abc import Callable

from steertui.common.errors import UserError, explain
from steertui.common.jobs import Job
from steertui.engine.options import Options
from steertui.engine.requests import MessageRequest, Request
from steertui.runtime.feature_search import FeatureSearch
from steertui.runtime.runtime import Runtime
from steertui.runtime.service_events import (
    Confirmed,
    Confirming,
    FeatureQuery,
    FeaturesFound,
    Progressed,
    ServiceEvent,
    SessionLogged,
)
from steertui.runtime.visitors.handler import VisitorHandler
from steertui.runtime.visitors.queue import RequestQueue
from steertui.runtime.visitors.requests import Rejected
from steertui.steering.state import SteeringState


class Scheduler:
    def __init__(
        self,
        runtime: Runtime,
        visitor_queue: RequestQueue,
        options: Callable[[], Options],
        tell: Callable[[ServiceEvent], None],
    ) -> None:
        self.runtime, self._queue, self._tell = runtime, visitor_queue, tell
        self._handler = VisitorHandler(runtime, visitor_queue, options, tell)
        self._feature_search = FeatureSearch(runtime)
        self._query: Job[FeaturesFound] | None = None
        self._check: tuple[str, Job[Confirmed]] | None = None

    def step(self, selected: str) -> bool:
        """One forward pass, if there is anything to do.

        A reply is written to its end. Then come the presenter, the guests, side lanes, and background work.
        """
        conversation = self.runtime.conversation
        if self._handler.answering:
            return self._handler.step()
        if conversation.busy and conversation.transcript.replies[-1].generating:
            self._handler.rest()
        elif self._query:
            if self._advance(self._query, lambda problem: FeaturesFound(problem, failed=True)) is None:
                self._query = None
            return True
        elif self._queue.wanted and conversation.busy:
            self.stop()
            return True
        elif self._handler.step():
            return True
        if not conversation.busy:
            return self._step_background(selected)
        try:
            if (share := self.runtime.step()) is not None:
                self._tell(Progressed("Reading", share))
        finally:
            if not conversation.busy:
                self.report_logged()
        return True

    def start(self, request: Request, sent: SteeringState) -> None:
        if isinstance(request, MessageRequest) and request.sweep and request.sweep.name not in sent.directions:
            raise UserError(f"{request.sweep.name} has no direction yet, so it can't be swept.")
        self.runtime.conversation.end("cut")
        self.runtime.directions.settle()
        self.runtime.conversation.start(request, sent)
        self.report_logged()

    def stop(self) -> None:
        self.runtime.conversation.end("stopped")
        self.report_logged()

    def retitle(self, title: str) -> None:
        self.runtime.conversation.retitle(title)
        self.report_logged()

    def confirm(self, name: str, strength: float, options: Options) -> None:
        """It takes the place of any earlier test, whose replies are kept."""
        from steertui.runtime.confirm_fader import confirm_fader  # Its statistics are slow to import.

        self._drop_check()
        self._check = name, confirm_fader(self.runtime, name, strength, options)

    def explore(self, query: FeatureQuery) -> None:
        """It takes the place of any earlier query."""

        def report(doing: str, share: float | None) -> None:
            self._tell(FeaturesFound(f"{doing}…" + ("" if share is None else f" {share:.0%}")))

        self._query = self._feature_search.answer(query, report)

    def report_logged(self) -> None:
        if path := self.runtime.conversation.path:
            self._tell(SessionLogged(path))

    def close(self) -> None:
        self._drop_check()
        self._handler.close(Rejected("The chat was interrupted. Please send it again in a moment."))
        self.runtime.conversation.close()

    def _step_background(self, selected: str) -> bool:
        manager = self.runtime.directions
        manager.settle()
        if self._check and not manager.needed():
            tested, job = self._check
            if (share := self._advance(job, lambda problem: Confirmed(tested, problem))) is None:
                self._check = None
            else:
                self._tell(Confirming(tested, share))
            return True
        if name := manager.needed() or manager.next(selected):
            manager.step(name)
        return name is not None

    def _advance(self, job: Job[ServiceEvent], failed: Callable[[str], ServiceEvent]) -> float | None:
        """One step of a job. Gives the share done, or None once its result has been told."""
        try:
            return next(job)
        except StopIteration as stop:
            self._tell(stop.value)
        except Exception as error:  # The chat goes on, whatever went wrong here.
            self._tell(failed(explain(error)))
        return None

    def _drop_check(self) -> None:
        if self._check:
            self._check[1].close()
            self._check = None
