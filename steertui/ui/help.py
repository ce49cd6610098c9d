"""The help screen."""

from textual.app import ComposeResult
from textual.binding import Binding
from textual.containers import VerticalScroll
from textual.content import Content
from textual.screen import ModalScreen
from textual.widgets import Label

from steertui.ui import keys

_KEYS = {
    "Faders: while the message box is empty, or after tab": keys.FADERS,
    "Chat": (keys.Command("enter", "", "Send"), keys.Command("ctrl+j", "", "New line"), *keys.CHAT),
    "Panes": keys.PANES,
    "With the token cursor": keys.CURSOR,
    "With --serve": keys.DESK,
    "Replay": keys.REPLAY,
    "Anywhere": (keys.Command("ctrl+p", "", "Command palette"), *keys.APP),
}
_IDEAS = {
    "Steering": "A direction is a vector that is added to the model's activations as it writes. Strength 1 is the "
    "whole distance between the examples with the trait and those without. A change lands on the next token.",
    "Random control": "Any large push changes a reply. The control gets a random one of the same size at the same "
    "tokens, so believe only what the steered reply does and the control does not.",
    "On a fader": "░ marks strengths at which replies broke down. The meter ◆ says how far the last tokens lie "
    "along the direction when the unsteered model reads them: −0.5 and +0.5 are the two sides' means. "
    "“works” means that it beat the control on unseen prompts. Click or drag a track; right-click to mute.",
    "Modes": "A fader adds its direction. Or it clamps (=): holds the activation along it at the fader's value, on "
    "the meter's scale. Or it ablates: removes that component. Clamping to 0 is not off; the 0 key is.",
    "Divergence": "How far the next-token choice is from the unsteered model's, given the same text. Any push "
    "causes it, so it is no sign of an effect. Earlier pushes carry over in what the model has read, so divergence "
    "outlasts a fader's return to 0.",
    "Typing": "To begin a message with a fader key, type a space first.",
}


class HelpScreen(ModalScreen[None]):
    BINDINGS = [Binding("escape,q", "dismiss")]

    def __init__(self) -> None:
        super().__init__(classes="dialog")

    def compose(self) -> ComposeResult:
        with VerticalScroll() as box:
            box.border_title, box.border_subtitle = "Help", "↑↓ scroll · esc close"
            sections = [
                (
                    title,
                    Content("\n").join(
                        Content.assemble((f"{keys.shown(it.keys):<17}", "$primary"), it.title) for it in commands
                    ),
                )
                for title, commands in _KEYS.items()
            ]
            ideas = [(title, Content(text)) for title, text in _IDEAS.items()]
            for title, text in (sections[0], *ideas, *sections[1:]):
                yield Label(title, classes="heading")
                yield Label(text)
