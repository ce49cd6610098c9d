"""The dialog that finds a fader among many, and hides, moves, renames or deletes it."""

from collections.abc import Callable
from functools import partial

from textual.app import ComposeResult
from textual.binding import Binding
from textual.content import Content
from textual.widgets import Input, OptionList

from steertui.common.errors import UserError
from steertui.common.text import one_line
from steertui.concepts import concept_files
from steertui.runtime.service import Service
from steertui.runtime.service_events import FaderRemoved, ServiceEvent
from steertui.steering import presets
from steertui.ui.dialogs.dialog import Dialog
from steertui.ui.dialogs.form import TAB_KEYS, TextDialog, YesNoDialog
from steertui.ui.live_chat.fader_controls import FaderControls
from steertui.ui.render.fader_line import strength_in_words

_SEARCH_HINT = "enter select · ↓ to the list, to hide, move, rename, delete · esc close"
_LIST_HINT = "h hide · [ ] move · t top · r rename · d delete · / search · esc"


class FadersDialog(Dialog):
    BINDINGS = [
        Binding("down", "down", priority=True),
        Binding("slash", "search", priority=True),
        Binding("h", "change('hide')"),
        Binding("left_square_bracket,shift+up", "change('up')"),
        Binding("right_square_bracket,shift+down", "change('down')"),
        Binding("t", "change('top')"),
        Binding("r", "change('rename')"),
        Binding("d,delete", "change('delete')"),
        *TAB_KEYS,
    ]
    AUTO_FOCUS = "Input"

    def __init__(self, service: Service, controls: FaderControls) -> None:
        super().__init__("Faders", id="fader-list")
        self._service, self._controls, self._faders = service, controls, controls.fader_list
        self._found: list[str] = []
        self._search = Input(placeholder="Type to search", compact=True)
        self._list = OptionList(compact=True)

    def parts(self) -> ComposeResult:
        yield from (self._search, self._list, self.note)

    def on_mount(self) -> None:
        self.show(self._controls.selected)

    def on_descendant_focus(self) -> None:
        self.box.border_subtitle = Content(_LIST_HINT if self.focused is self._list else _SEARCH_HINT)

    def on_input_changed(self) -> None:
        self.show()

    def on_input_submitted(self) -> None:
        self._list.action_select()

    def on_option_list_option_selected(self, selected: OptionList.OptionSelected) -> None:
        if self.is_active and selected.option_index < len(self._found):
            self._controls.select(self._found[selected.option_index])
            self.dismiss()

    def show(self, highlight: str = "") -> None:
        """List the faders that have each word of the search in their name, and then those with it in a pole."""
        words, names = self._search.value.casefold().split(), self._faders.names
        self._found = [
            name for name in names if all(word in f"{name} {self._poles(name)}".casefold() for word in words)
        ]
        self._found.sort(key=lambda name: ([name] != words, not all(word in name for word in words)))
        width = max(map(len, self._found), default=0)
        self._list.set_options(self._row(name, width) for name in self._found)
        first = 0 if self._found else None
        self._list.highlighted = self._found.index(highlight) if highlight in self._found else first
        self.box.border_title = f"Faders · {len(self._found)} of {len(names)}" if words else f"Faders · {len(names)}"
        self.note.say("A hidden fader shows while it is selected or in use." if self._found else "Nothing matches.")

    def receive(self, event: ServiceEvent) -> None:
        """List the faders anew once one is gone. A search that doesn't find a renamed one is dropped."""
        if not isinstance(event, FaderRemoved):
            return
        self.show(name := event.new_name)
        if name and name not in self._found:
            with self._search.prevent(Input.Changed):
                self._search.clear()
            self.show(name)

    def action_search(self) -> None:
        self.set_focus(self._search)

    def action_down(self) -> None:
        if self.focused is self._list:
            self._list.action_cursor_down()
        else:
            self.set_focus(self._list)

    def action_change(self, change: str) -> None:
        if (row := self._list.highlighted) is None:
            return
        name = self._found[row]
        changes: dict[str, Callable[[], None]] = {
            "hide": partial(self._toggle_hidden, name),
            "up": partial(self._faders.move, name, self._found[max(0, row - 1)]),
            "down": partial(self._faders.move, name, self._found[min(len(self._found) - 1, row + 1)]),
            "top": partial(self._faders.move, name, self._faders.names[0]),
            "rename": partial(self._ask_for_name, name),
            "delete": partial(self._ask_to_delete, name),
        }
        try:
            changes[change]()
        except UserError as error:
            self.note.say(str(error), is_problem=True)
        else:
            self.show(name)

    def _poles(self, name: str) -> str:
        direction = self._service.steering.state.directions.get(name)
        return one_line(" ↔ ".join(direction.poles)) if direction and direction.poles else ""

    def _row(self, name: str, width: int) -> Content:
        setting, hidden = self._service.steering.state.setting(name), self._faders.is_hidden(name)
        facts = (
            "hidden" if hidden else "",
            f"in use: {strength_in_words(setting)}" if setting.moved else "",
            self._poles(name),
        )
        label = (f"{one_line(name):<{width}}  ", "dim" if hidden else "bold")
        return Content.assemble(label, " · ".join(filter(None, facts)))

    def _toggle_hidden(self, name: str) -> None:
        self._faders.set_hidden(name, not self._faders.is_hidden(name))
        if self._controls.selected == name and name not in self._faders.listed():
            self._controls.select(self._faders.first())

    def _ask_for_name(self, name: str) -> None:
        self._service.check_removable(name)
        title = f"Rename {name}, on every model and in the presets"
        if concept_files.is_shipped(name):
            title = f"{name} comes with steertui. Name your copy, and it is hidden"
        self.app.push_screen(TextDialog(title, name, partial(self._rename, name)))

    def _rename(self, name: str, typed: str) -> None:
        from steertui.directions.storage import new_concept

        if typed.strip() == name:
            return
        if (new := new_concept.unused_name(typed)) in self._faders.names:
            raise UserError(f"There is a fader called {new} already. Choose another name.")
        self._service.rename_fader(name, new)

    def _ask_to_delete(self, name: str) -> None:
        if concept_files.is_shipped(name):
            raise UserError(f"{name} comes with steertui, so it can't be deleted. Press h to hide it.")
        self._service.check_removable(name)
        question = f"Delete {name}, with its examples and what was built or tuned for it on every model?"
        if using := [f"“{preset.name}”" for preset in presets.read() if preset.uses(name)]:
            question += f"\n\nThese presets use it, and will no longer work: {', '.join(using[:5])}"
            question += "." if len(using) <= 5 else " and more."
        self.app.push_screen(YesNoDialog("Delete the fader", question, partial(self._service.delete_fader, name)))
