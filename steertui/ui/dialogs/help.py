"""The help dialog, which explains the main ideas and lists every key."""

from textual.app import ComposeResult
from textual.content import Content
from textual.widgets import Label

from steertui.steering.modes import MODES
from steertui.ui import keys
from steertui.ui.dialogs.dialog import Dialog
from steertui.ui.keymap import Keymap

_IDEAS = {
    "Steering": "A direction is a vector that is added to the model's activations as it writes. Strength 1 is the "
    "whole distance between the examples with the trait and those without. A change lands on the next token.",
    "Random control": "Any large push changes a reply. The control gets a random one of the same size at the same "
    "tokens, so believe only what the steered reply does and the control does not.",
    "On a fader": "* marks the recommended strength, and ~ those at which replies broke down. “Text leans” names "
    "the pole that the last tokens are nearer to, if any, as the unsteered model reads them: −0.5 and +0.5 are like "
    "the two sides' examples. Click or drag a track; right-click to mute.",
    "Modes": "".join(f"{mode.name}: {mode.explanation}.\n" for mode in MODES.values())
    + "A calibrated fader eases, shown by “up to”, and also pushes less if the text grows odd. A clamp's level is on "
    "the scale of “text leans”. Clamping to 0 is not off; zeroing is.",
    "Divergence": "How far the next-token choice is from the unsteered model's, given the same text. Any push "
    "causes it, so it is no sign of an effect. Earlier pushes carry over in what the model has read, so divergence "
    "outlasts a fader's return to 0.",
    "Typing": "Enter sends, and ctrl+j starts a new line. The faders' keys work while the message box is empty, or "
    "after tab. To begin a message with one, type a space first. `steertui config` changes keys.",
}


class HelpDialog(Dialog):
    BINDINGS = [("q", "dismiss")]

    def __init__(self, keymap: Keymap) -> None:
        super().__init__("Help", "↑↓ scroll · esc close", scrolls=True)
        self._keymap = keymap

    def parts(self) -> ComposeResult:
        tables = [(title, Content("\n").join(map(self._line, commands))) for title, commands in keys.GROUPS.items()]
        ideas = [(title, Content(text)) for title, text in _IDEAS.items()]
        for title, text in (*ideas[:2], *tables[:2], *ideas[2:], *tables[2:]):
            yield from (Label(title, classes="heading"), Label(text))

    def _line(self, command: keys.Command) -> Content:
        return Content.assemble((f"{'  '.join(self._keymap.keys_of(command.name)):<15} ", "$primary"), command.title)
