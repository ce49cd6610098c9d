"""Small dialogs, and the form that the larger ones build on."""

from abc import abstractmethod
from collections.abc import Callable

from textual.app import ComposeResult
from textual.binding import Binding
from textual.containers import Horizontal
from textual.widget import Widget
from textual.widgets import Input, Label

from steertui.common.errors import UserError, explain
from steertui.common.text import printable
from steertui.ui.dialogs.dialog import Dialog, Note

FIELDS_HINT = "tab next field · enter confirm · esc cancel"
# A form's keys have priority, so that keys which arrive in a burst reach the field that the tab before them chose.
TAB_KEYS = [Binding("tab", "app.focus_next", priority=True), Binding("shift+tab", "app.focus_previous", priority=True)]


def labelled(label: str, widget: Widget) -> Horizontal:
    return Horizontal(Label(label), widget, classes="field")


class Form(Dialog):
    """A dialog that enter submits. If that fails, it stays open with all that was typed, and says why."""

    BINDINGS = [Binding("enter", "submit", priority=True), *TAB_KEYS]
    AUTO_FOCUS = "Input, TextArea"

    def __init__(self, title: str, hint: str = "enter confirm · esc cancel") -> None:
        super().__init__(title, hint)
        self._problem = Note()

    @abstractmethod
    def fields(self) -> ComposeResult: ...

    @abstractmethod
    def submit(self) -> None: ...

    def parts(self) -> ComposeResult:
        yield from (*self.fields(), self._problem)

    def action_submit(self) -> None:
        # The field may not have taken in the keys that came before this one yet.
        (self.focused or self).call_after_refresh(self._submit_now)

    def _submit_now(self) -> None:
        if not self.is_active:
            return
        try:
            self.submit()
        except (UserError, OSError) as error:
            self._problem.say(explain(error), is_problem=True)
            self.call_after_refresh(self._problem.scroll_visible, animate=False)
        else:
            self.dismiss()


class TextDialog(Form):
    def __init__(self, title: str, value: str, accept: Callable[[str], None]) -> None:
        super().__init__(title)
        self._input = Input(printable(value), compact=True)
        self._accept = accept

    def fields(self) -> ComposeResult:
        yield self._input

    def submit(self) -> None:
        self._accept(self._input.value)


class YesNoDialog(Form):
    """A question to which only `y` says yes, so that a stray enter deletes nothing."""

    BINDINGS = [Binding("y", "submit"), Binding("n", "dismiss"), Binding("enter", "dismiss", priority=True)]

    def __init__(self, title: str, question: str, agree: Callable[[], None]) -> None:
        super().__init__(title, "y yes · n no")
        self._question, self._agree = question, agree

    def fields(self) -> ComposeResult:
        yield Label(printable(self._question), markup=False)

    def submit(self) -> None:
        self._agree()
