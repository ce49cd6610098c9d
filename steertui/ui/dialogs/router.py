"""Open the live screen's dialogs, pass their answers to the service, and pass the service's events back to them."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

from textual.screen import Screen

from steertui.common.errors import UserError
from steertui.engine.lanes import STEERED
from steertui.engine.options import Options
from steertui.runtime import service_events
from steertui.runtime.service import Service
from steertui.ui.dialogs.card import CardDialog
from steertui.ui.dialogs.confirmation import ConfirmationDialog
from steertui.ui.dialogs.dialog import Dialog
from steertui.ui.dialogs.faders import FadersDialog
from steertui.ui.dialogs.features import FeaturesDialog
from steertui.ui.dialogs.model_picker import ModelPicker
from steertui.ui.dialogs.new_direction import NewDirectionForm
from steertui.ui.dialogs.presets import PresetsDialog
from steertui.ui.dialogs.qr_code import QrCodeDialog
from steertui.ui.dialogs.settings import SettingsForm
from steertui.ui.keymap import Keymap
from steertui.ui.live_chat.fader_controls import FaderControls
from steertui.ui.live_chat.pace_controls import PaceControls
from steertui.ui.live_chat.state import LiveState
from steertui.ui.render.token_names import token_name

if TYPE_CHECKING:
    from steertui.directions.storage.new_concept import Description


class DialogRouter:
    def __init__(
        self,
        screen: Screen[None],
        service: Service,
        live_state: LiveState,
        controls: FaderControls,
        keymap: Keymap,
        query: service_events.FeatureQuery,
        open_model: Callable[[str], None],
    ) -> None:
        self._screen, self._service, self._live_state, self._controls = screen, service, live_state, controls
        self._keymap, self._query, self._open_model = keymap, query, open_model
        self._show_survey: Callable[[service_events.ModelsSurveyed], None] = lambda surveyed: None

    def route(self, event: service_events.ServiceEvent) -> None:
        dialogs = [screen for screen in self._screen.app.screen_stack if isinstance(screen, Dialog)]
        match event:
            case service_events.LoadFailed(problem):
                self.pick_model(problem)
            case service_events.ModelsSurveyed():
                self._show_survey(event)
            case service_events.FeaturesFound(added=added) if added:
                self._controls.select(added)
            case service_events.FaderRemoved(name, new_name):
                try:
                    self._controls.follow(event)
                except UserError as error:
                    self._service.warn(str(error))
                deleted = f"Deleted {name}. Its files are kept in the data folder, under replaced/."
                self._screen.notify(f"{name} is now called {new_name}." if new_name else deleted)
            case service_events.Confirmed(name, verdict):
                if not any(isinstance(dialog, ConfirmationDialog) and dialog.direction == name for dialog in dialogs):
                    self._screen.notify(f"{name}: {verdict} {self._keymap['check']} shows more.", timeout=15)
        for dialog in dialogs:
            dialog.receive(event)

    def pick_model(self, problem: str = "") -> None:
        picker = ModelPicker(problem)
        self._show_survey = picker.show
        self._screen.app.push_screen(picker, lambda model: self._open_model(model) if model else None)
        picker.call_after_refresh(self._service.survey, self._live_state.load_options)

    def settings(self, pace: PaceControls) -> None:
        shown_rate = pace.rate

        def accept(options: Options, rate: float) -> None:
            if rate != shown_rate:  # A newcomer's slow reply may have ended in the meantime.
                pace.set_rate(rate)
            if options.scope != self._service.options.scope:
                self._service.visitor_queue.chosen_scope = options.scope
            self._service.options = options

        self._screen.app.push_screen(SettingsForm(self._service.options, shown_rate, accept))

    def faders(self) -> None:
        self._screen.app.push_screen(FadersDialog(self._service, self._controls))

    def qr_code(self, link: str, public: bool) -> None:
        self._screen.app.push_screen(QrCodeDialog(link, public))

    def new_direction(self) -> None:
        def accept(new: "str | Description") -> None:
            if isinstance(new, str):
                self._controls.select(new)
                self._service.add(new)
            elif not self._live_state.setup:
                raise UserError("The model writes the examples, so wait until it has loaded.")
            else:
                self._service.describe(new)
                self._controls.select(new.name)

        self._screen.app.push_screen(NewDirectionForm(accept))

    def features(self, cursor: int | None) -> None:
        def ask(query: service_events.FeatureQuery) -> None:
            self._query = service_events.FeatureQuery(query.sae, query.labels)
            self._service.search_features(query)

        query, token = self._query, ""
        if (reply := self._live_state.shown) and cursor is not None:
            query = replace(query, tokens=(*reply.started.prompt_ids, *reply.ids[STEERED][: cursor + 1]))
            token = token_name(reply, cursor)
        self._screen.app.push_screen(FeaturesDialog(query, token, ask))

    def confirm(self) -> None:
        self._screen.app.push_screen(ConfirmationDialog(self._controls.selected))
        self._service.confirm(self._controls.selected)

    def card(self) -> None:
        ask = partial(self._service.make_card, self._controls.selected)
        self._screen.app.push_screen(CardDialog(self._controls.selected, ask))
        ask("")

    def presets(self) -> None:
        self._screen.app.push_screen(PresetsDialog(self._service, self._controls, self._keymap))
