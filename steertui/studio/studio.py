"""A model at work in the background. Its methods return at once; results arrive as news.

Importing this is cheap: torch is first imported on the worker's thread.
"""

import gc
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING

from steertui.directions import concepts
from steertui.directions.status import Status
from steertui.engine.options import Options
from steertui.engine.requests import Ask, Request
from steertui.engine.state import Steering, SteeringState
from steertui.engine.transcript import Transcript
from steertui.engine.worker import Worker
from steertui.errors import UserError, explain
from steertui.model.setup import Choice, Setup
from steertui.sessions import reader
from steertui.sessions.writer import LogError
from steertui.studio.lobby import Lobby
from steertui.studio.news import (
    Arrived,
    Checked,
    Checking,
    Failed,
    Found,
    Loaded,
    LoadFailed,
    Logged,
    News,
    Progressed,
    Query,
    Refused,
    Switched,
)
from steertui.studio.visits import TurnedAway
from steertui.work import Work

if TYPE_CHECKING:
    from steertui.studio.bench import Bench
    from steertui.studio.explore import Explorer
    from steertui.studio.host import Host


class _AbandonedError(Exception):
    """The model that is loading is no longer wanted."""


class Studio:
    def __init__(self, tell: Callable[[News], None], extra: Mapping[str, Path | None], options: Options) -> None:
        """`tell` is called from other threads. `extra` holds the faders that `--direction` names."""
        self._listener = tell
        self._extra = extra
        self._worker = Worker(self._step, self._failed)
        self._wanted: Choice | None = None
        self._bench: Bench | None = None
        self._check: tuple[str, Work[Checked]] | None = None
        self._explorer: Explorer | None = None
        self._query: Work[Found] | None = None
        self._selected = concepts.FIRST
        self.steering = Steering(changed=self._worker.wake)
        self.lobby = Lobby(self._worker.wake)
        self._host: Host | None = None
        # What every front end shares, besides the steering state.
        self.options = options
        self.setup: Setup | None = None
        self.statuses: dict[str, Status] = {}
        self.problem = ""

    def names(self) -> list[str]:
        return list(dict.fromkeys([*self._extra, *concepts.available(), *self.steering.state.directions]))

    def settable(self) -> set[str]:
        """With those that have been brought in since the model loaded."""
        return {*self.names(), *concepts.fader_names()}

    def survey(self, choice: Choice) -> None:
        def task() -> None:
            from steertui.studio.survey import survey

            self._tell(survey(choice))

        self._worker.submit(task)

    def open(self, choice: Choice) -> None:
        self._wanted = choice
        self._worker.submit(lambda: self._open(choice))

    def select(self, name: str) -> None:
        """The fader to build and calibrate first."""
        self._selected = name

    def add(self, name: str) -> None:
        self._on_bench(lambda bench: bench.library.add(name))

    def ask(self, request: Request) -> None:
        sent = self.steering.state
        self._worker.submit(lambda: self._start(request, sent))

    def check(self, name: str, options: Options) -> None:
        """Test a fader as it stands. It takes the place of any earlier test, whose replies are kept."""
        strength = self.steering.state.setting(name).value

        def task() -> None:
            self._drop_check()
            if not self._bench:
                self._tell(Checked(name, "No model is loaded. Pick one first."))
                return
            from steertui.studio.check import check

            self._check = name, check(self._bench, name, strength, options)

        self._worker.submit(task)

    def explore(self, query: Query) -> None:
        """It takes the place of any earlier query."""

        def report(doing: str, share: float | None) -> None:
            self._tell(Found(f"{doing}…" + ("" if share is None else f" {share:.0%}")))

        def task() -> None:
            if not self._bench:
                self._tell(Found("No model is loaded. Pick one first.", failed=True))
                return
            from steertui.studio.explore import Explorer

            self._explorer = self._explorer or Explorer(self._bench)
            self._query = self._explorer.answer(query, report)

        self._worker.submit(task)

    def stop(self) -> None:
        self._on_bench(self._end)

    def switch(self, resume: Path | None = None) -> None:
        """Start a new session, or go on with an old one. Always answers with `Switched`."""

        def task() -> None:
            transcript = Transcript()
            try:
                if self._bench:
                    self._end(self._bench)
                    self._bench.switch(resume)
                    if path := self._bench.conversation.path:
                        transcript = reader.read(path).transcript
            finally:
                self._tell(Switched(transcript))
            if self._bench:
                self._listed(self._bench)

        self._worker.submit(task)

    def retitle(self, title: str) -> None:
        def task(bench: "Bench") -> None:
            bench.conversation.retitle(title)
            self._listed(bench)

        self._on_bench(task)

    def warn(self, problem: str) -> None:
        self._tell(Failed(problem))

    def close(self, timeout: float | None = None) -> None:
        self._wanted = None
        self.lobby.close()
        self._worker.submit(self._unload)
        self._worker.close(timeout)

    def _tell(self, news: News) -> None:
        match news:
            case Loaded(setup):
                self.setup, self.statuses = setup, {}
            case Status(name, problem=problem):
                self.statuses[name], self.problem = news, problem or self.problem
            case Failed(problem):
                self.problem = problem
            case Arrived():
                self.problem = ""
        self._listener(news)

    def _on_bench(self, task: Callable[["Bench"], None]) -> None:
        self._worker.submit(lambda: task(self._bench) if self._bench else None)

    def _drop_check(self) -> None:
        if self._check:
            self._check[1].close()
            self._check = None

    def _advance(self, job: Work[News], failed: Callable[[str], News]) -> float | None:
        """One step of a job. Gives the share done, or None once its result has been told."""
        try:
            return next(job)
        except StopIteration as stop:
            self._tell(stop.value)
        except Exception as error:  # The chat goes on, whatever went wrong here.
            self._tell(failed(explain(error)))
        return None

    def _step_check(self, name: str, job: Work[Checked]) -> None:
        if (share := self._advance(job, lambda problem: Checked(name, problem))) is None:
            self._check = None
        else:
            self._tell(Checking(name, share))

    def _unload(self) -> None:
        self._drop_check()
        if self._host:
            self._host.close(TurnedAway("The chat was interrupted. Please send it again in a moment."))
        self._explorer = self._query = self._host = self.setup = None
        if self._bench:
            self._bench.conversation.close()
            self._bench = None
            gc.unfreeze()
            gc.collect()
            self.steering.update(lambda state: SteeringState(state.settings))

    def _open(self, choice: Choice) -> None:
        def report(doing: str, share: float | None) -> None:
            if self._wanted is not choice:
                raise _AbandonedError
            self._tell(Progressed(doing, share))

        self._unload()
        try:
            report("Starting PyTorch", None)
            from steertui.engine.hooks import load_steerable
            from steertui.studio.bench import Bench
            from steertui.studio.host import Host

            model = load_steerable(choice, report)
        except _AbandonedError:
            return
        except Exception as error:  # Whatever it was, the user can pick another model.
            self._tell(LoadFailed(explain(error)))
            return
        self._bench = Bench(model, self.steering, self._tell, self._tell, hurry=True)
        self._host = Host(self._bench, self.lobby, lambda: self.options, self._tell)
        # A full collection over torch's million objects would stall the screen for a quarter of a second.
        gc.freeze()
        self._tell(Loaded(model.setup))
        for name in dict.fromkeys([*self.names(), *self._bench.library.brought()]):
            self._bench.library.add(name, self._extra.get(name))

    def _start(self, request: Request, sent: SteeringState) -> None:
        try:
            if not self._bench:
                raise UserError("No model is loaded. Pick one first.")
            if isinstance(request, Ask) and request.sweep and request.sweep.name not in sent.directions:
                raise UserError(f"{request.sweep.name} has no direction yet, so it can't be swept.")
            self._bench.conversation.end("cut")
            self._bench.library.settle()
            self._bench.conversation.start(request, sent)
            self._listed(self._bench)
        except Exception as error:  # The user must get their message back, whatever went wrong.
            self._tell(Refused(request, explain(error)))
            if isinstance(error, LogError):
                self._tell(Failed("", logging=False))

    def _step(self) -> bool:
        """A reply is written to its end. Then come the presenter, the guests, side lanes, and background work."""
        if not (bench := self._bench) or not (host := self._host):
            return False
        writing = bench.conversation.busy and bench.conversation.transcript.replies[-1].writing
        if host.answering:
            return host.step()
        if writing:
            host.rest()
        elif self._query:
            if self._advance(self._query, lambda problem: Found(problem, failed=True)) is None:
                self._query = None
            return True
        elif self.lobby.wanted and bench.conversation.busy:
            self._end(bench)
        elif host.step():
            return True
        if bench.conversation.busy:
            if (share := bench.step()) is not None:
                self._tell(Progressed("Reading", share))
            if not bench.conversation.busy:
                self._listed(bench)
            return True
        bench.library.settle()
        if self._check and not bench.library.needed():
            self._step_check(*self._check)
            return True
        if name := bench.library.needed() or bench.library.next(self._selected):
            bench.library.step(name)
        return name is not None

    def _end(self, bench: "Bench") -> None:
        bench.conversation.end("stopped")
        self._listed(bench)

    def _listed(self, bench: "Bench") -> None:
        if path := bench.conversation.path:
            self._tell(Logged(path))

    def _failed(self, error: Exception) -> None:
        self._tell(Failed(explain(error), logging=not isinstance(error, LogError)))
