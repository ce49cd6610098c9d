"""A model at work in the background. Its methods return at once; results arrive as news.

Importing this is cheap: torch is first imported on the worker's thread.
"""

import gc
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING

from steertui.common.errors import explain
from steertui.directions import concept_files
from steertui.directions.status import BuildStatus
from steertui.engine.options import Options
from steertui.engine.requests import Request
from steertui.engine.transcript import Transcript
from steertui.model.setup import LoadOptions, Setup
from steertui.runtime.service_events import (
    Confirmed,
    Failed,
    FeatureQuery,
    FeaturesFound,
    LoadFailed,
    ModelLoaded,
    Progressed,
    RequestRefused,
    ServiceEvent,
    SessionSwitched,
    VisitorArrived,
)
from steertui.runtime.visitors.queue import RequestQueue
from steertui.runtime.worker import Worker
from steertui.sessions import reader
from steertui.sessions.writer import LogError
from steertui.steering import presets
from steertui.steering.state import Steering, SteeringState

if TYPE_CHECKING:
    from steertui.runtime.scheduler import Scheduler

_NO_MODEL = "No model is loaded. Pick one first."


class _AbandonedError(Exception):
    """The model that is loading is no longer wanted."""


class Service:
    def __init__(
        self, tell: Callable[[ServiceEvent], None], extra: Mapping[str, Path | None], options: Options
    ) -> None:
        """`tell` is called from other threads. `extra` holds the faders that `--direction` names."""
        self._listener = tell
        self._extra = extra
        self._worker = Worker(lambda: bool(self._scheduler and self._scheduler.step(self._selected)), self._failed)
        self._wanted: LoadOptions | None = None
        self._scheduler: Scheduler | None = None
        self._imports: Path | None = None
        self._selected = concept_files.FIRST
        # What every front end shares.
        self.steering = Steering(changed=self._worker.wake)
        self.visitor_queue = RequestQueue(self._worker.wake)
        self.options = options
        self.setup: Setup | None = None
        self.statuses: dict[str, BuildStatus] = {}
        self.problem = ""

    def names(self) -> list[str]:
        """The faders of the loaded model, with those that have been imported since it loaded."""
        folder = self._imports
        imported = sorted(path.stem for path in folder.glob("*.safetensors")) if folder else []
        return list(
            dict.fromkeys([*self._extra, *concept_files.available(), *self.steering.state.directions, *imported])
        )

    def settable(self) -> set[str]:
        """The names that a control file or a preset may hold, even before a model has loaded."""
        return {*self.names(), *concept_files.fader_names()}

    def save_preset(self, name: str, replace: bool = False) -> presets.Preset:
        return presets.save(name, self.steering.state.settings, self.setup.model if self.setup else "", replace)

    def recall(self, preset: presets.Preset) -> None:
        self.steering.set_all(preset.checked(self.settable()).faders)

    def survey(self, load_options: LoadOptions) -> None:
        def task() -> None:
            from steertui.runtime.model_survey import survey

            self._tell(survey(load_options))

        self._worker.submit(task)

    def open(self, load_options: LoadOptions) -> None:
        self._wanted = load_options
        self._worker.submit(lambda: self._open(load_options))

    def select(self, name: str) -> None:
        """The fader to build and calibrate first."""
        self._selected = name

    def add(self, name: str) -> None:
        self._submit(lambda scheduler: scheduler.runtime.directions.add(name))

    def ask(self, request: Request) -> None:
        sent = self.steering.state

        def task(scheduler: "Scheduler") -> None:
            try:
                scheduler.start(request, sent)
            except Exception as error:  # The user must get their message back, whatever went wrong.
                self._tell(RequestRefused(request, explain(error)))
                if isinstance(error, LogError):
                    self._tell(Failed("", logging=False))

        self._submit(task, RequestRefused(request, _NO_MODEL))

    def confirm(self, name: str) -> None:
        """Test a fader as it stands."""
        strength, options = self.steering.state.setting(name).value, self.options
        self._submit(lambda scheduler: scheduler.confirm(name, strength, options), Confirmed(name, _NO_MODEL))

    def explore(self, query: FeatureQuery) -> None:
        self._submit(lambda scheduler: scheduler.explore(query), FeaturesFound(_NO_MODEL, failed=True))

    def stop(self) -> None:
        self._submit(lambda scheduler: scheduler.stop())

    def retitle(self, title: str) -> None:
        self._submit(lambda scheduler: scheduler.retitle(title))

    def switch(self, resume: Path | None = None) -> None:
        """Start a new session, or go on with an old one. Always answers with `Switched`."""

        def task(scheduler: "Scheduler") -> None:
            transcript = Transcript()
            try:
                scheduler.stop()
                scheduler.runtime.open_session(resume)
                if path := scheduler.runtime.conversation.path:
                    transcript = reader.read(path).transcript
            finally:
                self._tell(SessionSwitched(transcript))
            scheduler.report_logged()

        self._submit(task, SessionSwitched(Transcript()))

    def warn(self, problem: str) -> None:
        self._tell(Failed(problem))

    def close(self, timeout: float | None = None) -> None:
        self._wanted = None
        self.visitor_queue.close()
        self._worker.submit(self._unload)
        self._worker.close(timeout)

    def _submit(self, task: Callable[["Scheduler"], None], without_model: ServiceEvent | None = None) -> None:
        def run() -> None:
            if self._scheduler:
                task(self._scheduler)
            elif without_model:
                self._tell(without_model)

        self._worker.submit(run)

    def _tell(self, service_event: ServiceEvent) -> None:
        match service_event:
            case ModelLoaded(setup):
                self.setup = setup
            case BuildStatus(name, problem=problem):
                self.statuses[name], self.problem = service_event, problem or self.problem
            case Failed(problem):
                self.problem = problem
            case VisitorArrived():
                self.problem = ""
        self._listener(service_event)

    def _failed(self, error: Exception) -> None:
        self._tell(Failed(explain(error), logging=not isinstance(error, LogError)))

    def _unload(self) -> None:
        if self._scheduler:
            self._scheduler.close()
            self._scheduler, self.setup, self.statuses = None, None, {}
            self._imports = None
            self.steering.update(lambda state: SteeringState(state.settings))
            gc.unfreeze()

    def _open(self, load_options: LoadOptions) -> None:
        def report(doing: str, share: float | None) -> None:
            if self._wanted is not load_options:
                raise _AbandonedError
            self._tell(Progressed(doing, share))

        if self._scheduler:
            self._unload()
            gc.collect()
        try:
            report("Starting PyTorch", None)
            from steertui.directions import store
            from steertui.runtime.loading import load_model
            from steertui.runtime.runtime import Runtime
            from steertui.runtime.scheduler import Scheduler

            model = load_model(load_options, report)
            if self._wanted is not load_options:
                return
        except _AbandonedError:
            return
        except Exception as error:  # Whatever it was, the user can pick another model.
            if self._wanted is load_options:
                self._tell(LoadFailed(explain(error)))
            return
        runtime = Runtime(model, self.steering, self._tell, self._tell, hurry=True)
        self._scheduler = Scheduler(runtime, self.visitor_queue, lambda: self.options, self._tell)
        self._imports = store.imports_folder(model.setup)
        # A full collection over torch's million objects would stall the screen for a quarter of a second.
        gc.freeze()
        self._tell(ModelLoaded(model.setup, load_options))
        for name in self.names():
            runtime.directions.add(name, self._extra.get(name))
