"""The dialog that keeps the faders under a name, and recalls them."""

from functools import partial

from textual import events
from textual.app import ComposeResult
from textual.content import Content
from textual.widgets import OptionList

from steertui.common.errors import UserError
from steertui.common.text import one_line
from steertui.model.sources.catalog import short_name
from steertui.runtime.service import Service
from steertui.steering import presets
from steertui.steering.presets import Preset
from steertui.ui.dialogs.dialog import Dialog
from steertui.ui.dialogs.form import TextDialog, YesNoDialog
from steertui.ui.keymap import Keymap
from steertui.ui.live_chat.fader_controls import FaderControls


class PresetsDialog(Dialog):
    BINDINGS = [("q", "dismiss"), ("s", "save"), ("u", "update"), ("d,delete", "delete")]

    def __init__(self, service: Service, controls: FaderControls, keymap: Keymap) -> None:
        super().__init__("Presets", "enter or 1-9 recall · s save new · u update · d delete · esc close", "presets")
        self._service, self._controls, self._keymap = service, controls, keymap
        self._presets = presets.read()
        self._list = OptionList(compact=True)

    def parts(self) -> ComposeResult:
        yield from (self._list, self.note)

    def on_mount(self) -> None:
        self._show(self._controls.preset.name if self._controls.preset else "")

    def on_key(self, event: events.Key) -> None:
        if event.key in tuple("123456789")[: len(self._presets)]:
            self._recall(self._presets[int(event.key) - 1])

    def on_option_list_option_selected(self, selected: OptionList.OptionSelected) -> None:
        self._recall(self._presets[selected.option_index])

    def action_save(self) -> None:
        self.app.push_screen(TextDialog(f"Name for: {self._current_faders()}", "", self._save))

    def action_update(self) -> None:
        if preset := self._highlighted():
            question = f"Change “{preset.name}” from {preset} to {self._current_faders()}?"
            self.app.push_screen(YesNoDialog("Update the preset", question, partial(self._save, preset.name, True)))

    def action_delete(self) -> None:
        if preset := self._highlighted():
            question = f"Delete “{preset.name}” ({preset})?"
            self.app.push_screen(YesNoDialog("Delete the preset", question, partial(self._delete, preset.name)))

    def _highlighted(self) -> Preset | None:
        return None if self._list.highlighted is None else self._presets[self._list.highlighted]

    def _current_faders(self) -> Preset:
        return Preset("", dict(self._service.steering.state.settings))

    def _recall(self, preset: Preset) -> None:
        try:
            self._controls.recall(preset)
        except UserError as error:
            self.note.say(str(error), is_problem=True)
        else:
            if self.is_active:  # A second key may have come before the first one closed it.
                self.dismiss()

    def _save(self, name: str, replace: bool = False) -> None:
        saved = self._controls.preset = self._service.save_preset(name, replace)
        self._presets = presets.read()
        self._show(saved.name)
        directions = self._service.steering.state.directions
        calibrated = {fader for fader, direction in directions.items() if direction.calibrated}
        if provisional := [fader for fader in saved.faders if fader not in calibrated]:
            self.note.say(
                f"Saved. {provisional[0]} isn't calibrated yet, and its layer may change. Try the preset then."
            )

    def _delete(self, name: str) -> None:
        presets.delete(name)
        self._presets = presets.read()
        self._show("")

    def _show(self, highlight: str) -> None:
        names = [preset.name for preset in self._presets]
        model = self._service.setup and self._service.setup.model
        width = max(map(len, names), default=0)
        rows = []
        for number, preset in enumerate(self._presets, 1):
            key = f"{number if number < 10 else ' '}  "
            origin = f" · saved on {short_name(preset.model)}" if model and preset.model not in ("", model) else ""
            name = f"{one_line(preset.name):<{width}}  "
            rows.append(Content.assemble(key, (name, "bold"), one_line(f"{preset}{origin}")))
        self._list.set_options(rows)
        first = 0 if names else None
        self._list.highlighted = names.index(highlight) if highlight in names else first
        step = f"Outside this list, {self._keymap.hint('previous_preset next_preset')} step through them."
        self.note.say(step if names else "None yet. Set the faders, then press s here to keep them under a name.")
