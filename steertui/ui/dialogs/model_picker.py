"""The dialog that picks a model from the catalog or the stored GGUF models, or takes a hub id, a folder or a file."""

from rich.text import Text
from textual.app import ComposeResult
from textual.binding import Binding
from textual.containers import Vertical
from textual.content import Content
from textual.screen import ModalScreen
from textual.widgets import Input, Label, OptionList
from textual.widgets.option_list import Option

from steertui.common.text import one_line, printable, size
from steertui.model.sources.catalog import CATALOG, short_name
from steertui.runtime.service_events import ModelOffer, ModelsSurveyed

_NAME_WIDTH, _SIZE_WIDTH = 26, 9


class ModelPicker(ModalScreen[str]):
    """It opens at once with the models' names. Sizes and advice follow when the worker has looked at the machine."""

    BINDINGS = [
        Binding("escape", "dismiss"),
        Binding("up", "move(-1)", priority=True),
        Binding("down", "move(1)", priority=True),
    ]
    AUTO_FOCUS = "Input"

    def __init__(self, problem: str) -> None:
        super().__init__(classes="dialog")
        self._problem = problem
        self._moved = False
        self._machine = Label("Looking at this machine…", classes="note", markup=False)
        options = (Option(f"{model.alias:<10}{short_name(model.repo)}", model.alias) for model in CATALOG)
        self._list = OptionList(*options, compact=True)
        self._list.can_focus = False

    def compose(self) -> ComposeResult:
        with Vertical() as box:
            box.border_title, box.border_subtitle = "Pick a model", "↑↓ select · enter load · esc cancel"
            if self._problem:
                yield Label(printable(self._problem), classes="problem", markup=False)
            yield self._machine
            yield Label(f"{'':<{10 + _NAME_WIDTH}}{'download':>9}{'memory':>9}", classes="note")
            yield self._list
            yield Input(placeholder="or type a hub id, a folder or a .gguf file", compact=True)

    def on_mount(self) -> None:
        self._list.highlighted = self._list.get_option_index("smol")

    def show(self, surveyed: ModelsSurveyed) -> None:
        self._machine.update(printable(surveyed.machine))
        wanted = self._highlighted() if self._moved else None
        wanted = wanted or next((offer.model for offer in surveyed.offers if offer.recommended), self._highlighted())
        self._list.set_options(Option(_row(offer), offer.model) for offer in surveyed.offers)
        self._list.highlighted = self._list.get_option_index(wanted)

    def _highlighted(self) -> str:
        return self._list.get_option_at_index(self._list.highlighted or 0).id or ""

    def action_move(self, rows: int) -> None:
        self._moved = True
        self._list.highlighted = ((self._list.highlighted or 0) + rows) % self._list.option_count

    def on_option_list_option_selected(self, selected: OptionList.OptionSelected) -> None:
        self.dismiss(selected.option_id)

    def on_input_submitted(self, submitted: Input.Submitted) -> None:
        self.dismiss(submitted.value.strip() or self._highlighted())


def _row(offer: ModelOffer) -> Content:
    download = size(offer.download) if offer.download else "cached"
    if offer.source:  # It needs no download, and its name may be long.
        name = Text(one_line(offer.name))
        name.truncate(_NAME_WIDTH + _SIZE_WIDTH, overflow="ellipsis", pad=True)
        start = f"{offer.source:<10}{name}"
    else:
        start = f"{offer.model:<10}{short_name(offer.name):<{_NAME_WIDTH}}{download:>{_SIZE_WIDTH}}"
    if offer.problem:
        note, style = offer.problem, "dim"
    elif offer.recommended:
        note, style = f"{offer.how} ★ recommended", "bold"
    else:
        note, style = f"{offer.how} {'gated' if offer.gated else ''}", ""
    return Content.styled(f"{start}{size(offer.memory):>{_SIZE_WIDTH}}  {note.strip()}", style)
