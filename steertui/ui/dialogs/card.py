"""The dialog that shows what a direction is like."""

from collections.abc import Callable

from rich.text import Text
from textual.app import ComposeResult
from textual.widgets import Input, Label

from steertui.common.text import printable
from steertui.directions.reports import card_text
from steertui.runtime.service_events import CardMade, ServiceEvent
from steertui.sessions import tint
from steertui.ui.dialogs.dialog import Dialog

_LEGEND = (
    "Class gap: how far apart the examples with and without the trait lie. Agreement: how alike the pairs point. "
    "d′: how cleanly unseen examples split. A cosine of 1 is the same direction, and 0 an unrelated one."
)


class CardDialog(Dialog):
    AUTO_FOCUS = "Input"

    def __init__(self, direction: str, ask: Callable[[str], None]) -> None:
        """`ask` requests the card, with a text to tint."""
        super().__init__(f"What is {direction}?", "enter tint · esc close", "card")
        self._direction, self._ask = direction, ask
        self._card = Label("It comes as soon as the model is free.", markup=False)
        self._tinted, self._has_card = Label(markup=False), False

    def parts(self) -> ComposeResult:
        text = Input(placeholder="Type a text, to see which of its words have it", compact=True)
        yield from (self._card, self.note, text, self._tinted)

    def on_input_submitted(self, event: Input.Submitted) -> None:
        self._ask(event.value)

    def receive(self, event: ServiceEvent) -> None:
        if not isinstance(event, CardMade):
            return
        card = event.card
        self._tinted.set_class(not card, "problem")
        if not card:
            self._tinted.update(printable(event.problem))
            self._card.display = self._has_card
        elif card.name == self._direction:
            self._card.display = self._has_card = True
            self._card.update(Text("\n").join(filter(None, (card_text.summary(card), card_text.small_curves(card)))))
            self.note.say(_LEGEND if card.curves else "")
            self._tinted.update(card_text.tinted(card, tint.colour(card.name)) if card.text else "")
            self.call_after_refresh(self._tinted.scroll_visible, animate=False)
