"""A model at work in the background. Its methods return at once; results arrive as news.

Importing this is cheap: torch is first imported on the worker's thread.
"""

import gc
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING

from steertui.directions import concepts
from steertui.directions.status import Status
from steertui.engine import presets
from steertui.engine.options import Options
from steertui.engine.requests import Request
from steertui.engine.state import Steering, SteeringState
from steertui.engine.transcript import Transcript
from steertui.engine.worker import Worker
from steertui.errors import explain
from steertui.model.setup import Choice, Setup
from steertui.sessions import reader
from steertui.sessions.writer import LogError
from steertui.studio.lobby import Lobby
from steertui.studio.news import (
    Arrived,
    Checked,
    Failed,
    Found,
    Loaded,
    LoadFailed,
    News,
    Progressed,
    Query,
    Refused,
    Switched,
)

if TYPE_CHECKING:
    from steertui.studio.agenda import Agenda

_NO_MODEL = "No model is loaded. Pick one first."


class _AbandonedError(Exception):
    """The model that is loading is no longer wanted."""


class Studio:
    def __init__(self, tell: Callable[[News], None], extra: Mapping[str, Path | None], options: Options) -> None:
        """`tell` is called from other threads. `extra` holds the faders that `--direction` names."""
        self._listener = tell
        self._extra = extra
        self._worker = Worker(lambda: bool(self._agenda and self._agenda.step(self._selected)), self._failed)
        self._wanted: Choice | None = None
        self._agenda: Agenda | None = None
        self._imports: Path | None = None
        self._selected = concepts.FIRST
        # What every front end shares.
        self.steering = Steering(changed=self._worker.wake)
        self.lobby = Lobby(self._worker.wake)
        self.options = options
        self.setup: Setup | None = None
        self.statuses: dict[str, Status] = {}
        self.problem = ""

    def names(self) -> list[str]:
        """The faders of the loaded model, with those that have been imported since it loaded."""
        folder = self._imports
        imported = sorted(path.stem for path in folder.glob("*.safetensors")) if folder else []
        return list(dict.fromkeys([*self._extra, *concepts.available(), *self.steering.state.directions, *imported]))

    def settable(self) -> set[str]:
        """The names that a control file or a preset may hold, even before a model has loaded."""
        return {*self.names(), *concepts.fader_names()}

    def keep_preset(self, name: str, replace: bool = False) -> presets.Preset:
        return presets.save(name, self.steering.state.settings, self.setup.model if self.setup else "", replace)

    def recall(self, preset: presets.Preset) -> None:
        self.steering.set_all(preset.checked(self.settable()).faders)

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
        self._submit(lambda agenda: agenda.bench.library.add(name))

    def ask(self, request: Request) -> None:
        sent = self.steering.state

        def task(agenda: "Agenda") -> None:
            try:
                agenda.start(request, sent)
            except Exception as error:  # The user must get their message back, whatever went wrong.
                self._tell(Refused(request, explain(error)))
                if isinstance(error, LogError):
                    self._tell(Failed("", logging=False))

        self._submit(task, Refused(request, _NO_MODEL))

    def check(self, name: str) -> None:
        """Test a fader as it stands."""
        strength, options = self.steering.state.setting(name).value, self.options
        self._submit(lambda agenda: agenda.check(name, strength, options), Checked(name, _NO_MODEL))

    def explore(self, query: Query) -> None:
        self._submit(lambda agenda: agenda.explore(query), Found(_NO_MODEL, failed=True))

    def stop(self) -> None:
        self._submit(lambda agenda: agenda.stop())

    def retitle(self, title: str) -> None:
        self._submit(lambda agenda: agenda.retitle(title))

    def switch(self, resume: Path | None = None) -> None:
        """Start a new session, or go on with an old one. Always answers with `Switched`."""

        def task(agenda: "Agenda") -> None:
            transcript = Transcript()
            try:
                agenda.stop()
                agenda.bench.switch(resume)
                if path := agenda.bench.conversation.path:
                    transcript = reader.read(path).transcript
            finally:
                self._tell(Switched(transcript))
            agenda.tell_logged()

        self._submit(task, Switched(Transcript()))

    def warn(self, problem: str) -> None:
        self._tell(Failed(problem))

    def close(self, timeout: float | None = None) -> None:
        self._wanted = None
        self.lobby.close()
        self._worker.submit(self._unload)
        self._worker.close(timeout)

    def _submit(self, task: Callable[["Agenda"], None], without_model: News | None = None) -> None:
        def run() -> None:
            if self._agenda:
                task(self._agenda)
            elif without_model:
                self._tell(without_model)

        self._worker.submit(run)

    def _tell(self, news: News) -> None:
        match news:
            case Loaded(setup):
                self.setup = setup
            case Status(name, problem=problem):
                self.statuses[name], self.problem = news, problem or self.problem
            case Failed(problem):
                self.problem = problem
            case Arrived():
                self.problem = ""
        self._listener(news)

    def _failed(self, error: Exception) -> None:
        self._tell(Failed(explain(error), logging=not isinstance(error, LogError)))

    def _unload(self) -> None:
        if self._agenda:
            self._agenda.close()
            self._agenda, self.setup, self.statuses = None, None, {}
            self._imports = None
            self.steering.update(lambda state: SteeringState(state.settings))
            gc.unfreeze()

    def _open(self, choice: Choice) -> None:
        def report(doing: str, share: float | None) -> None:
            if self._wanted is not choice:
                raise _AbandonedError
            self._tell(Progressed(doing, share))

        if self._agenda:
            self._unload()
            gc.collect()
        try:
            report("Starting PyTorch", None)
            from steertui.directions import store
            from steertui.engine.hooks import load_steerable
            from steertui.studio.agenda import Agenda
            from steertui.studio.bench import Bench

            model = load_steerable(choice, report)
            if self._wanted is not choice:
                return
        except _AbandonedError:
            return
        except Exception as error:  # Whatever it was, the user can pick another model.
            if self._wanted is choice:
                self._tell(LoadFailed(explain(error)))
            return
        bench = Bench(model, self.steering, self._tell, self._tell, hurry=True)
        self._agenda = Agenda(bench, self.lobby, lambda: self.options, self._tell)
        self._imports = store.brought(model.setup)
        # A full collection over torch's million objects would stall the screen for a quarter of a second.
        gc.freeze()
        self._tell(Loaded(model.setup, choice))
        for name in self.names():
            bench.library.add(name, self._extra.get(name))
