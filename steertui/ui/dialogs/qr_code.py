"""The dialog that shows the visitors' link as a QR code. It holds no key, so it may go on a projector."""

import itertools
from collections.abc import Sequence

import segno
from textual.app import ComposeResult
from textual.binding import Binding
from textual.containers import Horizontal, Vertical
from textual.content import Content
from textual.filter import LineFilter
from textual.screen import ModalScreen
from textual.widgets import Label, Static

_BLOCKS = {(False, False): " ", (True, False): "▀", (False, True): "▄", (True, True): "█"}


class _Code(Static):
    """A QR code with two modules in each cell. It is black on white, whatever the theme or the terminal."""

    def __init__(self, link: str) -> None:
        rows = [[bool(dark) for dark in row] for row in segno.make_qr(link).matrix_iter()]
        pairs = itertools.zip_longest(rows[::2], rows[1::2], fillvalue=[False] * len(rows))
        lines = ("".join(_BLOCKS[cell] for cell in zip(upper, lower, strict=True)) for upper, lower in pairs)
        super().__init__(Content("\n".join(lines)), id="code")

    def get_line_filters(self) -> Sequence[LineFilter]:
        return []  # Without its colours, a dark terminal would show the negative, which not every camera reads.


class QrCodeDialog(ModalScreen[None]):
    BINDINGS = [Binding("escape,q,enter", "dismiss")]

    def __init__(self, link: str, public: bool) -> None:
        super().__init__(classes="dialog", id="qr")
        self._link, self._public = link, public

    def compose(self) -> ComposeResult:
        with Vertical() as box, Horizontal():
            box.border_title, box.border_subtitle = "Join the chat", "esc close"
            yield _Code(self._link)
            with Vertical():
                yield Label("Scan the code, or open", classes="note")
                yield Label(self._link, classes="heading", markup=False)
                if not self._public:
                    advice = "Only this computer can open it. For phones, start with --host 0.0.0.0."
                    yield Label(f"\n{advice}", classes="problem")
