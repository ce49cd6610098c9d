"""What all dialogs share: a box with a title and a hint, and a line for notes."""

from abc import abstractmethod

from textual.app import ComposeResult
from textual.containers import VerticalScroll
from textual.content import Content
from textual.screen import ModalScreen
from textual.widgets import Label

from steertui.common.text import printable
from steertui.runtime.service_events import ServiceEvent


class Note(Label):
    """A line of plain text, which may tell of a problem."""

    def __init__(self, text: str = "") -> None:
        super().__init__(text, classes="note", markup=False)

    def say(self, text: str, is_problem: bool = False) -> None:
        self.set_classes("problem" if is_problem else "note")
        self.update(printable(text))


class Dialog(ModalScreen[None]):
    BINDINGS = [("escape", "dismiss")]

    def __init__(self, title: str, hint: str = "esc close", id: str | None = None, scrolls: bool = False) -> None:
        """With `scrolls`, the box itself takes the focus, so that the arrow keys scroll it."""
        super().__init__(classes="dialog")
        self.box = VerticalScroll(id=id, can_focus=scrolls)
        self.box.border_title, self.box.border_subtitle = Content(printable(title)), hint
        self.note = Note()

    @abstractmethod
    def parts(self) -> ComposeResult: ...

    def compose(self) -> ComposeResult:
        with self.box:
            yield from self.parts()

    def receive(self, event: ServiceEvent) -> None:
        """Take note of an event of the service. An open dialog is told of each."""
