"""Run a model in the background. The service's methods return at once; results arrive as service events.

Importing this is cheap: torch is first imported on the worker's thread.
"""

import gc
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING

from steertui.common.errors import UserError, explain
from steertui.concepts import concept_files
from steertui.directions.status import BuildStatus
from steertui.engine.options import Options
from steertui.engine.record.transcript import Transcript
from steertui.engine.requests import Request
from steertui.model.setup import LoadOptions, Setup
from steertui.runtime import service_events as events
from steertui.runtime.pace import Pace
from steertui.runtime.service_events import Listener, ServiceEvent
from steertui.runtime.visitors.queue import RequestQueue
from steertui.runtime.worker import Worker
from steertui.sessions import reader
from steertui.sessions.writer import LogError
from steertui.steering import fader_order, presets
from steertui.steering.state import Steering, SteeringState

if TYPE_CHECKING:
    from steertui.directions.storage.new_concept import Description
    from steertui.runtime.scheduler import Scheduler

_NO_MODEL = "No model is loaded. Pick one first."


class _AbandonedError(Exception):
    """The model that is loading is no longer wanted."""


class Service:
    def __init__(self, listener: Listener, extra: Mapping[str, Path | None], options: Options) -> None:
        """`listener` is called from other threads. `extra` holds the faders that `--direction` names."""
        self._listener = listener
        self._extra = dict(extra)
        self._worker = Worker(self._step, self._failed)
        self._wanted: LoadOptions | None = None
        self._scheduler: Scheduler | None = None
        self._imports_folder: Path | None = None
        self._selected: tuple[str, ...] = (concept_files.FIRST,)
        self._selected_in_app: tuple[str, ...] = ()
        # Every front end shares the rest.
        self.steering = Steering(changed=self._worker.wake)
        self.visitor_queue = RequestQueue(self._worker.wake)
        self.pace = Pace(self._worker.wake)
        """It holds back the replies of `request_reply`, and never a visitor's."""
        self.options = options
        self.setup: Setup | None = None
        self.statuses: dict[str, BuildStatus] = {}
        self.problem = ""

    def names(self) -> list[str]:
        """List the faders of the loaded model, with those that have been imported since it loaded."""
        folder = self._imports_folder
        imported = sorted(path.stem for path in folder.glob("*.safetensors")) if folder else []
        names = [*self._extra, *concept_files.available(), *self.steering.state.directions, *imported]
        return list(dict.fromkeys(names))

    def settable(self) -> set[str]:
        """List the names that a control file or a preset may hold, even before a model has loaded."""
        return {*self.names(), *concept_files.fader_names()}

    def save_preset(self, name: str, replace: bool = False) -> presets.Preset:
        return presets.save(name, self.steering.state.settings, self.setup.model if self.setup else "", replace)

    def apply_preset(self, preset: presets.Preset) -> None:
        self.steering.set_all(preset.checked(self.settable()).faders)

    def survey(self, load_options: LoadOptions) -> None:
        def task() -> None:
            from steertui.runtime.model_survey import survey

            self._emit(survey(load_options))

        self._worker.submit(task)

    def open(self, load_options: LoadOptions) -> None:
        self._wanted = load_options
        self._worker.submit(lambda: self._open(load_options))

    def select(self, name: str) -> None:
        """Choose the fader to build and calibrate first. Work on the one that was selected before is paused."""
        self._selected = self._selected_in_app = (name,)
        self._worker.wake()

    def select_at_desk(self, name: str) -> None:
        """Put a fader before the one that is selected in the app, which stays selected."""
        self._selected = (name, *self._selected_in_app)
        self._worker.wake()

    def add(self, name: str) -> None:
        self._submit(lambda scheduler: scheduler.runtime.directions.add(name))

    def describe(self, description: "Description") -> None:
        """Add a fader whose examples the model has yet to write."""
        self._submit(lambda scheduler: scheduler.runtime.directions.describe(description), events.Failed(_NO_MODEL))

    def rename_fader(self, old: str, new: str) -> None:
        def task() -> None:
            from steertui.directions.storage import fader_files

            presets.read()  # If they can't follow the new name, nothing is renamed.
            fader_files.rename(old, new)
            presets.rename_fader(old, new)
            self._remove_fader(events.FaderRemoved(old, new))

        self._worker.submit(task)

    def delete_fader(self, name: str) -> None:
        def task() -> None:
            from steertui.directions.storage import fader_files

            fader_files.delete(name)
            self._remove_fader(events.FaderRemoved(name))

        self._worker.submit(task)

    def check_removable(self, name: str) -> None:
        """Refuse a fader that can't be renamed or deleted now."""
        if self._extra.get(name):
            raise UserError(f"{name} comes from --direction, and lasts only for this run.")
        if name in fader_order.in_use(self.steering.state):
            raise UserError(f"{name} is in use. Set it to 0 first.")

    def request_reply(self, request: Request) -> None:
        sent = self.steering.state
        self.pace.pause(False)

        def task(scheduler: "Scheduler") -> None:
            try:
                scheduler.start(request, sent)
            except Exception as error:  # The user must get their message back, whatever went wrong.
                self._emit(events.RequestRefused(request, explain(error)))
                if isinstance(error, LogError):
                    self._emit(events.Failed("", logging=False))

        self._submit(task, events.RequestRefused(request, _NO_MODEL))

    def confirm(self, name: str) -> None:
        """Confirm a fader as it stands."""
        setting, options = self.steering.state.setting(name), self.options
        self._submit(lambda scheduler: scheduler.confirm(name, setting, options), events.Confirmed(name, _NO_MODEL))

    def make_card(self, name: str, text: str) -> None:
        self._submit(lambda scheduler: scheduler.make_card(name, text), events.CardMade(problem=_NO_MODEL))

    def search_features(self, query: events.FeatureQuery) -> None:
        self._submit(lambda scheduler: scheduler.search_features(query), events.FeaturesFound(_NO_MODEL, failed=True))

    def stop(self) -> None:
        self._submit(lambda scheduler: scheduler.stop())

    def retitle(self, title: str) -> None:
        self._submit(lambda scheduler: scheduler.retitle(title))

    def switch(self, resume: Path | None = None, after: int = -1) -> None:
        """Start a new session, or go on with an old one. The answer is always a `SessionSwitched`."""

        def task(scheduler: "Scheduler") -> None:
            transcript = Transcript()
            try:
                scheduler.stop()
                scheduler.runtime.open_session(resume, after)
                if path := scheduler.runtime.conversation.path:
                    transcript = reader.read(path).transcript
            finally:
                self._emit(events.SessionSwitched(transcript))
            scheduler.report_logged()

        self._submit(task, events.SessionSwitched(Transcript()))

    def warn(self, problem: str) -> None:
        self._emit(events.Failed(problem))

    def close(self, timeout: float | None = None) -> None:
        self._wanted = None
        self.visitor_queue.close()
        self._worker.submit(self._unload)
        self._worker.close(timeout)

    def _remove_fader(self, event: events.FaderRemoved) -> None:
        self._extra = {name: path for name, path in self._extra.items() if name != event.name}
        self.statuses.pop(event.name, None)
        if self._scheduler:
            directions = self._scheduler.runtime.directions
            directions.remove(event.name)
            for name in {event.name, event.new_name} & set(self.names()):  # A shipped concept may have the old name.
                directions.include(name)
        self._emit(event)

    def _step(self) -> float | None:
        if not self._scheduler:
            return None
        return 0.0 if self._scheduler.step(self._selected) else self._scheduler.seconds_to_rest()

    def _submit(self, task: Callable[["Scheduler"], None], without_model: ServiceEvent | None = None) -> None:
        def run() -> None:
            if self._scheduler:
                task(self._scheduler)
            elif without_model:
                self._emit(without_model)

        self._worker.submit(run)

    def _emit(self, event: ServiceEvent) -> None:
        match event:
            case events.ModelLoaded(setup):
                self.setup = setup
            case BuildStatus(name, problem=problem):
                self.statuses[name], self.problem = event, problem or self.problem
            case events.Failed(problem):
                self.problem = problem
            case events.VisitorArrived():
                self.problem = ""
        self._listener(event)

    def _failed(self, error: Exception) -> None:
        self._emit(events.Failed(explain(error), logging=not isinstance(error, LogError)))

    def _unload(self) -> None:
        if self._scheduler:
            self._scheduler.close()
            self._scheduler, self.setup, self.statuses = None, None, {}
            self._imports_folder = None
            self.steering.update(lambda state: SteeringState(state.settings))
            gc.unfreeze()

    def _open(self, load_options: LoadOptions) -> None:
        def report(doing: str, progress: float | None) -> None:
            if self._wanted is not load_options:
                raise _AbandonedError
            self._emit(events.Progressed(doing, progress))

        if self._scheduler:
            self._unload()
            gc.collect()
        try:
            report("Starting", None)
            from steertui.directions.storage import store
            from steertui.runtime.runtime import Runtime
            from steertui.runtime.scheduler import Scheduler
            from steertui.runtime.steerable_model import load_model

            model = load_model(load_options, report)
            if self._wanted is not load_options:
                return
        except _AbandonedError:
            return
        except Exception as error:  # Whatever it was, the user can pick another model.
            if self._wanted is load_options:
                self._emit(events.LoadFailed(explain(error)))
            return
        runtime = Runtime(model, self.steering, self._emit, self._emit, hurry=True)
        self._scheduler = Scheduler(runtime, self.visitor_queue, lambda: self.options, self._emit, self.pace)
        self._imports_folder = store.imports_folder(model.setup)
        # A full collection over torch's million objects would stall the screen for a quarter of a second.
        gc.freeze()
        self._emit(events.ModelLoaded(model.setup, load_options))
        added_by_user = {*self._extra, *runtime.directions.imported()}
        for name in self.names():
            if name in added_by_user:
                runtime.directions.ask_for(name)
            runtime.directions.include(name, self._extra.get(name))
