"""The dialog that answers "is this real?"."""

from textual.app import ComposeResult
from textual.widgets import Label

from steertui.common.text import bar, printable
from steertui.runtime.service_events import Confirmed, Confirming, ServiceEvent
from steertui.ui.dialogs.dialog import Dialog

_WAITING = (
    "The model answers prompts that shaped nothing of this fader: steered, plain, simply asked, and under each of "
    "19 random pushes of the same size.\n\nYou can close this and chat. The test goes on in between."
)


class ConfirmationDialog(Dialog):
    BINDINGS = [("q,enter", "dismiss")]

    def __init__(self, direction: str) -> None:
        super().__init__(f"Is {direction} real?", scrolls=True)
        self.direction = direction
        self._text = Label(_WAITING, markup=False)
        self._verdict = Label(classes="heading", markup=False)

    def parts(self) -> ComposeResult:
        yield from (self._text, self._verdict)

    def receive(self, event: ServiceEvent) -> None:
        match event:
            case Confirming(self.direction, progress):
                self._verdict.update(f"{bar(progress, 40)} {progress:.0%}")
            case Confirmed(self.direction, verdict, evidence, works):
                self._text.update(printable(evidence))
                self._verdict.update(printable(f"{'✓' if works else '✗'} {verdict}"))
                self._verdict.add_class("good" if works else "problem")
