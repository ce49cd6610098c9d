"""Keep one model's faders supplied with directions, one forward pass at a time."""

import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from pathlib import Path

from msgspec import structs

from steertui.common import notices
from steertui.common.errors import UserError, explain, unknown
from steertui.common.jobs import Job, subjob
from steertui.concepts import concept_files
from steertui.concepts.concept import Concept
from steertui.concepts.concept_reader import read_concept
from steertui.directions import prepare
from steertui.directions.building.describe import describe
from steertui.directions.reports import report
from steertui.directions.spare_time import SpareTime
from steertui.directions.status import BuildStatus
from steertui.directions.storage import store
from steertui.directions.storage.new_concept import Description
from steertui.directions.storage.stored_direction import StoredDirection
from steertui.inputs import tables
from steertui.model.model import Model
from steertui.saes import layouts
from steertui.steering import fader_order
from steertui.steering.direction import Direction, is_name
from steertui.steering.state import Setting, Steering, SteeringState

_WRITING_PROGRESS = 0.6
"""The part of a described fader's build that goes into writing its examples."""


class DirectionManager:
    def __init__(self, model: Model, steering: Steering, report: Callable[[BuildStatus], None], hurry: bool) -> None:
        """With `hurry`, a slow build gives its fader a first direction before the model has seen every pair."""
        self._model = model
        self._steering = steering
        self._report = report
        self._hurry = hurry
        self._builds: dict[str, Job[StoredDirection]] = {}
        self._concepts: dict[str, Concept] = {}
        self._uncalibrated: dict[str, StoredDirection] = {}
        self._calibrating: tuple[str, Job[StoredDirection]] | None = None
        self._held: dict[str, Direction] = {}
        self._resumed: dict[str, Direction] = {}
        """The directions that were taken from a session's log."""
        self._failed: set[str] = set()
        """Faders that no request retries: a failure sets a fader back to 0, but can't do so for a request's own."""
        self._stored: dict[str, StoredDirection] = {}
        self._needs_sae: set[str] = set()
        self._asked_for: dict[str, None] = {}
        """The faders that the user added or that a request used, in that order. Their work is done to its end."""
        self._spare_time = SpareTime()
        self._spare_job: str | None = None
        """The fader whose next step is taken in spare time."""
        self._in_progress: str | None = None
        """The fader whose last report says that it is being built or calibrated."""
        self._stepped = False

    def add(self, name: str, path: Path | None = None) -> None:
        """Add a fader for the user, so that it is built and calibrated even when it is neither selected nor set."""
        self.ask_for(name)
        self.include(name, path)

    def describe(self, description: Description) -> None:
        """Add a fader for the user, whose build starts with writing its concept."""
        name = description.name

        def write_and_build() -> Job[StoredDirection]:
            concept, _ = yield from subjob(describe(self._model, description), 0, _WRITING_PROGRESS)
            self._concepts[name] = concept
            job = prepare.build_and_store(self._model, concept, self._offer if self._hurry else None)
            return (yield from subjob(job, _WRITING_PROGRESS, 1))

        self.ask_for(name)
        self._failed.discard(name)
        self._builds[name] = write_and_build()
        self._report(BuildStatus(name, "waiting"))

    def install(self, concept: Concept, stored: StoredDirection) -> Direction:
        """Put a direction that was built elsewhere on its fader at once, even if that is set."""
        self._forget(concept.name)
        self._concepts[concept.name] = concept
        self._accept(stored)
        return self._take_newest(concept.name)

    def resume(self, logged: SteeringState) -> None:
        """Go on with the directions of a session's last state, which must have been made for this model.

        A fader that the state uses pushes as it did, and takes this machine's direction once it is back at 0. One that
        this machine lacks lasts for this run.
        """
        used = fader_order.in_use(logged)
        for name, direction in logged.directions.items():
            own = self._steering.state.directions.get(name)
            wanted = (
                own.parts() != direction.parts() and name in used if own else name in used or name not in self._builds
            )
            if not (wanted and is_name(name) and direction.fits(self._model.layer_count, self._model.hidden_size)):
                continue
            if own:
                self._held.setdefault(name, own)
            self._resumed[name] = direction
            self._steering.update(partial(SteeringState.with_direction, direction=direction))
            if name in self._failed:  # That has set it to 0.
                self._failed.discard(name)
                self._steering.set({name: logged.setting(name)})
            self._report(BuildStatus(name, "held" if own else "ready"))

    def remove(self, name: str) -> None:
        """Take a fader away, and drop any work on it."""

        def without(state: SteeringState) -> SteeringState:
            others = {other: direction for other, direction in state.directions.items() if other != name}
            return SteeringState(state.with_settings({name: Setting()}).settings, others)

        self._forget(name)
        for by_name in (self._concepts, self._held, self._stored, self._asked_for):
            by_name.pop(name, None)
        self._failed.discard(name)
        self._steering.update(without)

    def ask_for(self, name: str) -> None:
        self._asked_for[name] = None

    def include(self, name: str, path: Path | None = None) -> None:
        """Supply a fader with a concept file, a direction file, or without a path the concept of its name."""
        try:
            self._add(name, path)
        except UserError as error:
            self._fail(name, error)

    def blocking_fader(self, own: Mapping[str, Setting] | None = None) -> str | None:
        """Find a fader that is set but lacks its direction or its SAE. The next token has to wait for it.

        `own` holds the settings of a request that has its own, which stand in for the faders'.
        """
        state = self._steering.state
        if own is not None:
            state = SteeringState(own, state.directions)
            for name, setting in own.items():
                if setting.active:
                    self.ask_for(name)
        for name in state.unbuilt():
            if name not in self._builds and (own is None or name not in self._failed):
                self.include(name)
            if name in self._builds:
                return name
        for name, setting in state.active().items():
            if _lacks_sae(state.directions[name], setting) and (own is None or name not in self._failed):
                self._needs_sae.add(name)
                return name
        return None

    def next_idle_job(self, selected: Sequence[str]) -> str | None:
        """Find the fader to work on when idle, or None if the machine should rest.

        The selected faders come first. Then those that are set or were asked for are built, and then calibrated.
        The rest are only built, and only while that is cheap.
        """
        self._spare_job = None
        for name in selected:
            if name in self._builds or name in self._uncalibrated:
                return name
        moved = [name for name, setting in self._steering.state.settings.items() if setting.moved]
        for waiting in (self._builds, self._uncalibrated):
            for name in (*moved, *self._asked_for):
                if name in waiting:
                    return name
        self._spare_job = self._spare_time.choose(self._builds)
        return self._spare_job

    def step(self, name: str) -> None:
        spare, self._spare_job = name == self._spare_job, None
        if name != self._in_progress:
            self._report_paused()
        self._stepped = True
        if name in self._needs_sae:
            self._load_sae(name)
            return
        try:
            if name in self._builds:
                status = BuildStatus(name, "building", self._step_build(name, spare))
            else:
                status = BuildStatus(name, "calibrating", next(self._calibration_job(name)))
            self._in_progress = name
            self._report(status)
        except StopIteration as stop:
            self._forget(name)
            self._accept(stop.value)
            self._advise(stop.value)
        except Exception as error:  # Running out of memory here must not end the chat.
            self._fail(name, error)

    def report_if_paused(self) -> None:
        """Withdraw the progress that a fader shows, if no step has been taken since the last call."""
        if not self._stepped:
            self._report_paused()
        self._stepped = False

    def require(self, name: str, settings: Iterable[Setting] = ()) -> None:
        """Build a fader's direction now if it has none, and load its SAE if one of these settings needs that."""
        if name not in self._steering.state.directions and name not in self._builds:
            self.include(name)
        while name in self._builds:
            self.step(name)
        direction = self._steering.state.directions.get(name)
        if direction and any(_lacks_sae(direction, setting) for setting in settings):
            self._load_sae(name)

    def require_calibrated(self, name: str) -> Direction:
        """Between replies, build and calibrate a fader as far as that isn't done, and give its direction."""
        self.require(name)
        while name in self._uncalibrated:
            self.step(name)
        return self._take_newest(name)

    def _take_newest(self, name: str) -> Direction:
        if newer := self._held.pop(name, None):
            self._steering.update(lambda state: state.with_direction(newer))
        return self._steering.state.directions[name]

    def concept_and_stored(self, name: str) -> tuple[Concept, StoredDirection]:
        """Return a fader's concept and its finished direction."""
        if name in self._resumed and self._resumed[name] is self._steering.state.directions.get(name):
            own = " Set it to 0 to take your own." if name in (*self._builds, *self._stored) else ""
            raise UserError(f"{name} came with a session, which holds its push but not its concept.{own}")
        if name in self._builds or name not in self._stored:
            raise UserError(f"{name} isn't built yet. Try again when it is.")
        return self._concepts.get(name) or self._stored[name].concept(), self._stored[name]

    def built(self) -> list[StoredDirection]:
        return list(self._stored.values())

    def imported(self) -> dict[str, Path]:
        """Return the files of this model's imported vectors, features and probes, by name."""
        return {path.stem: path for path in sorted(store.imports_folder(self._model.setup).glob("*.safetensors"))}

    def apply_waiting(self) -> None:
        """Between replies, hand newer directions to the faders that stand at 0. One in use never changes."""
        for name, direction in list(self._held.items()):

            def swap(state: SteeringState, new: Direction = direction) -> SteeringState:
                return state if state.setting(new.name).moved else state.with_direction(new)

            if self._steering.update(swap).directions[name] is direction:
                del self._held[name]
                self._report(BuildStatus(name, "ready"))

    def _step_build(self, name: str, spare: bool) -> float:
        began = time.monotonic()
        progress = next(self._builds[name])
        if self._spare_time.expects(name):
            self._spare_time.record(name, progress, time.monotonic() - began, spare)
        return progress

    def _report_paused(self) -> None:
        name, self._in_progress = self._in_progress, None
        if name in self._held:
            self._report(BuildStatus(name, "held"))
        elif name:
            self._report(BuildStatus(name, "ready" if name in self._steering.state.directions else "waiting"))

    def _load_sae(self, name: str) -> None:
        """Loading may download, so it is a step of its own. If it fails, the reply goes on without the fader."""
        self._needs_sae.discard(name)
        feature = self._steering.state.directions[name].feature
        assert feature
        try:
            layouts.sae_of(
                feature, lambda doing, progress: self._report(BuildStatus(name, "building", progress or 0.0))
            )
        except Exception as error:  # Running out of memory here must not end the chat.
            self._steering.set({name: Setting()})
            self._fail(name, error)
        else:
            self._report(BuildStatus(name, "ready"))

    def _add(self, name: str, path: Path | None) -> None:
        self._forget(name)
        known, imported = concept_files.available(), self.imported()
        if not path and name in imported:
            from_file = prepare.from_file(self._model, name, imported[name])
            self._concepts[name] = from_file.concept()
            self._accept(from_file)
            return
        if not (path := path or known.get(name)):
            raise unknown("direction", name, known | imported)
        if path.suffix.lower() not in (*concept_files.SUFFIXES, *tables.SUFFIXES):
            self._offer(prepare.from_file(self._model, name, path))
            return
        concept = self._concepts[name] = read_concept(path, name)[0].model_copy(update={"name": name})
        if stored := prepare.find_stored(self._model, concept):
            self._accept(stored)
        else:
            self._builds[name] = prepare.build_and_store(self._model, concept, self._offer if self._hurry else None)
            self._spare_time.expect(concept)
            self._report(BuildStatus(name, "waiting"))

    def _calibration_job(self, name: str) -> Job[StoredDirection]:
        # Only one calibration is kept in memory. Any other resumes from its last saved batch.
        if not self._calibrating or self._calibrating[0] != name:
            stored = self._uncalibrated[name]
            job = prepare.build_again if prepare.is_outdated(stored) else prepare.calibrate_and_store
            self._calibrating = name, job(self._model, self._concepts[name], stored)
        return self._calibrating[1]

    def _accept(self, stored: StoredDirection) -> None:
        if not stored.calibration or prepare.is_outdated(stored):
            self._uncalibrated[stored.provenance.name] = stored
        self._offer(stored)

    def _advise(self, stored: StoredDirection) -> None:
        """Tell the user why a fader that was made from a sentence has fallen short."""
        evidence = stored.calibration and stored.calibration.evidence
        if evidence and "trait" in stored.provenance.concept and (advice := report.advice(evidence)):
            notices.show(f"{stored.provenance.name}: {advice}")

    def _offer(self, stored: StoredDirection) -> None:
        """Put a direction on its fader. If the fader has one already, the new one waits for `apply_waiting`."""
        # The concept's file comes first, since editing only its `ask` doesn't build it again.
        concept = self._concepts.get(stored.provenance.name) or stored.concept()
        direction = structs.replace(stored.direction(), requests=concept.requests())
        self._stored[direction.name] = stored
        if direction.name in self._steering.state.directions:
            self._held[direction.name] = direction
            self._report(BuildStatus(direction.name, "held"))
        else:
            self._steering.update(lambda state: state.with_direction(direction))
            self._report(BuildStatus(direction.name, "ready"))

    def _forget(self, name: str) -> None:
        self._builds.pop(name, None)
        self._uncalibrated.pop(name, None)
        if self._calibrating and self._calibrating[0] == name:
            self._calibrating = None
        if self._in_progress == name:
            self._in_progress = None

    def _fail(self, name: str, error: Exception) -> None:
        self._forget(name)
        self._failed.add(name)
        if name not in self._steering.state.directions:
            settings = self._steering.state.settings
            self._steering.set({other: Setting() for other in settings if name in (other, settings[other].meter)})
        self._report(BuildStatus(name, "failed", problem=explain(error)))


def _lacks_sae(direction: Direction, setting: Setting) -> bool:
    feature = direction.feature
    return feature is not None and bool(feature.top) and not setting.adds and not layouts.is_loaded(feature)
