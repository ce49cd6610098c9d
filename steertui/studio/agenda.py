"""All that one loaded model has to do, and in what order. Only the worker's thread calls it."""

from collections.abc import Callable

from steertui.engine.options import Options
from steertui.engine.requests import Ask, Request
from steertui.engine.state import SteeringState
from steertui.errors import UserError, explain
from steertui.studio.bench import Bench
from steertui.studio.explore import Explorer
from steertui.studio.host import Host
from steertui.studio.lobby import Lobby
from steertui.studio.news import Checked, Checking, Found, Logged, News, Progressed, Query
from steertui.studio.visits import TurnedAway
from steertui.work import Work


class Agenda:
    def __init__(
        self, bench: Bench, lobby: Lobby, options: Callable[[], Options], tell: Callable[[News], None]
    ) -> None:
        self.bench, self._lobby, self._tell = bench, lobby, tell
        self._host = Host(bench, lobby, options, tell)
        self._explorer = Explorer(bench)
        self._query: Work[Found] | None = None
        self._check: tuple[str, Work[Checked]] | None = None

    def step(self, selected: str) -> bool:
        """One forward pass, if there is anything to do.

        A reply is written to its end. Then come the presenter, the guests, side lanes, and background work.
        """
        conversation = self.bench.conversation
        if self._host.answering:
            return self._host.step()
        if conversation.busy and conversation.transcript.replies[-1].writing:
            self._host.rest()
        elif self._query:
            if self._advance(self._query, lambda problem: Found(problem, failed=True)) is None:
                self._query = None
            return True
        elif self._lobby.wanted and conversation.busy:
            self.stop()
            return True
        elif self._host.step():
            return True
        if not conversation.busy:
            return self._step_background(selected)
        try:
            if (share := self.bench.step()) is not None:
                self._tell(Progressed("Reading", share))
        finally:
            if not conversation.busy:
                self.tell_logged()
        return True

    def start(self, request: Request, sent: SteeringState) -> None:
        if isinstance(request, Ask) and request.sweep and request.sweep.name not in sent.directions:
            raise UserError(f"{request.sweep.name} has no direction yet, so it can't be swept.")
        self.bench.conversation.end("cut")
        self.bench.library.settle()
        self.bench.conversation.start(request, sent)
        self.tell_logged()

    def stop(self) -> None:
        self.bench.conversation.end("stopped")
        self.tell_logged()

    def retitle(self, title: str) -> None:
        self.bench.conversation.retitle(title)
        self.tell_logged()

    def check(self, name: str, strength: float, options: Options) -> None:
        """It takes the place of any earlier test, whose replies are kept."""
        from steertui.studio.check import check  # Its statistics are slow to import.

        self._drop_check()
        self._check = name, check(self.bench, name, strength, options)

    def explore(self, query: Query) -> None:
        """It takes the place of any earlier query."""

        def report(doing: str, share: float | None) -> None:
            self._tell(Found(f"{doing}…" + ("" if share is None else f" {share:.0%}")))

        self._query = self._explorer.answer(query, report)

    def tell_logged(self) -> None:
        if path := self.bench.conversation.path:
            self._tell(Logged(path))

    def close(self) -> None:
        self._drop_check()
        self._host.close(TurnedAway("The chat was interrupted. Please send it again in a moment."))
        self.bench.conversation.close()

    def _step_background(self, selected: str) -> bool:
        library = self.bench.library
        library.settle()
        if self._check and not library.needed():
            tested, job = self._check
            if (share := self._advance(job, lambda problem: Checked(tested, problem))) is None:
                self._check = None
            else:
                self._tell(Checking(tested, share))
            return True
        if name := library.needed() or library.next(selected):
            library.step(name)
        return name is not None

    def _advance(self, job: Work[News], failed: Callable[[str], News]) -> float | None:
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
