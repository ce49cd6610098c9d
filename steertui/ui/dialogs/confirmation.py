"""The dialog that answers "is this real?"."""

from textual.app import ComposeResult
from textual.binding import Binding
from textual.containers import VerticalScroll
from textual.content import Content
from textual.screen import ModalScreen
from textual.widgets import Label

from steertui.common.text import bar, printable
from steertui.runtime.service_events import Confirmed, Confirming

_WAITING = (
    "The model answers prompts that shaped nothing of this fader: steered, plain, simply asked, and under each of "
    "19 random pushes of the same size.\n\nYou can close this and chat. The test goes on in between."
)


class ConfirmationDialog(ModalScreen[None]):
    BINDINGS = [Binding("escape,q,enter", "dismiss")]

    def __init__(self, direction: str) -> None:
        super().__init__(classes="dialog")
        self.direction = direction
        self._text = Label(_WAITING, markup=False)
        self._verdict = Label(classes="heading", markup=False)

    def compose(self) -> ComposeResult:
        with VerticalScroll() as box:
            box.border_title, box.border_subtitle = Content(f"Is {self.direction} real?"), "esc close"
            yield from (self._text, self._verdict)

    def show(self, event: Confirming | Confirmed) -> None:
        if isinstance(event, Confirming):
            self._verdict.update(f"{bar(event.share, 40)} {event.share:.0%}")
            return
        self._text.update(printable(event.evidence))
        self._verdict.update(printable(f"{'✓' if event.works else '✗'} {event.verdict}"))
        self._verdict.add_class("good" if event.works else "problem")
