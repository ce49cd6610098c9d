"""The live screen's dialogs: open each, pass its answer to the studio, and the studio's news back to it.

Each is imported when it is first opened, so that the first frame doesn't wait for it.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING

from textual.screen import Screen

from steertui.engine.lanes import STEERED
from steertui.engine.options import Options
from steertui.runtime.service import Service
from steertui.runtime.service_events import (
    Confirmed,
    Confirming,
    FeatureQuery,
    FeaturesFound,
    LoadFailed,
    ModelsSurveyed,
    ServiceEvent,
)
from steertui.ui.keymap import Keymap
from steertui.ui.live_chat.fader_controls import FaderControls
from steertui.ui.live_chat.state import LiveState

if TYPE_CHECKING:
    from steertui.ui.dialogs.confirmation import ConfirmationDialog
    from steertui.ui.dialogs.features import FeaturesDialog


class DialogRouter:
    def __init__(
        self,
        screen: Screen[None],
        service: Service,
        live_state: LiveState,
        controls: FaderControls,
        keymap: Keymap,
        query: FeatureQuery,
        open_model: Callable[[str], None],
    ) -> None:
        self._screen, self._service, self._live_state, self._controls = screen, service, live_state, controls
        self._keymap, self._query, self._open_model = keymap, query, open_model
        self._show_survey: Callable[[ModelsSurveyed], None] = lambda surveyed: None
        self._features: FeaturesDialog | None = None
        self._check: ConfirmationDialog | None = None

    def hear(self, service_event: ServiceEvent) -> None:
        match service_event:
            case LoadFailed(problem):
                self.pick_model(problem)
            case ModelsSurveyed():
                self._show_survey(service_event)
            case FeaturesFound(added=added):
                if self._features and self._features is self._screen.app.screen:
                    self._features.dismiss() if added else self._features.show(service_event)
                if added:
                    self._controls.select(added)
            case Confirming(name) | Confirmed(name):
                if self._check and self._check is self._screen.app.screen and self._check.direction == name:
                    self._check.show(service_event)
                elif isinstance(service_event, Confirmed):
                    told = f"{name}: {service_event.verdict} {self._keymap['check']} shows more."
                    self._screen.notify(told, timeout=15)

    def pick_model(self, problem: str = "") -> None:
        from steertui.ui.dialogs.model_picker import ModelPicker

        picker = ModelPicker(problem)
        self._show_survey = picker.show
        self._screen.app.push_screen(picker, lambda model: self._open_model(model) if model else None)
        picker.call_after_refresh(self._service.survey, self._live_state.load_options)

    def settings(self) -> None:
        from steertui.ui.dialogs.settings import SettingsForm

        def take(options: Options) -> None:
            self._service.options = options

        self._screen.app.push_screen(SettingsForm(self._service.options, take))

    def new_direction(self) -> None:
        from steertui.ui.dialogs.new_direction import NewDirectionForm

        def take(name: str) -> None:
            self._controls.select(name)
            self._service.add(name)

        self._screen.app.push_screen(NewDirectionForm(take))

    def features(self, cursor: int | None) -> None:
        from steertui.ui.dialogs.features import FeaturesDialog

        def ask(query: FeatureQuery) -> None:
            self._query = FeatureQuery(query.sae, query.labels)
            self._service.explore(query)

        query, token = self._query, ""
        if (reply := self._live_state.shown) and cursor is not None:
            query = replace(query, tokens=(*reply.started.prompt_ids, *reply.ids[STEERED][: cursor + 1]))
            token = reply.texts[STEERED][cursor]
        self._features = FeaturesDialog(query, token, ask)
        self._screen.app.push_screen(self._features)

    def check(self) -> None:
        from steertui.ui.dialogs.confirmation import ConfirmationDialog

        self._check = ConfirmationDialog(self._controls.selected)
        self._screen.app.push_screen(self._check)
        self._service.confirm(self._check.direction)

    def presets(self) -> None:
        from steertui.ui.dialogs.presets import PresetsDialog

        self._screen.app.push_screen(PresetsDialog(self._service, self._controls, self._keymap))
