"""The dialog that shows the visitors' link as a QR code. It holds no key, so it may go on a projector."""

from collections.abc import Sequence

from textual.app import ComposeResult
from textual.containers import Horizontal, Vertical
from textual.content import Content
from textual.filter import LineFilter
from textual.widgets import Label, Static

from steertui.common import qr_code
from steertui.ui.dialogs.dialog import Dialog


class _Code(Static):
    """A QR code that is black on white, whatever the theme or the terminal."""

    def __init__(self, link: str) -> None:
        super().__init__(Content(qr_code.draw(link)), id="code")

    def get_line_filters(self) -> Sequence[LineFilter]:
        return []  # Without its colours, a dark terminal would show the negative, which not every camera reads.


class QrCodeDialog(Dialog):
    BINDINGS = [("q,enter", "dismiss")]

    def __init__(self, link: str, public: bool) -> None:
        super().__init__("Join the chat", id="qr")
        self._link, self._public = link, public

    def parts(self) -> ComposeResult:
        with Horizontal():
            yield _Code(self._link)
            with Vertical():
                yield Label("Scan the code, or open", classes="note")
                yield Label(self._link, classes="heading", markup=False)
                if not self._public:
                    advice = "Only this computer can open it. For phones, start with --host 0.0.0.0."
                    yield Label(f"\n{advice}", classes="problem")
