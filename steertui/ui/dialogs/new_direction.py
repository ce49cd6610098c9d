"""The dialog that makes a new direction from two descriptions or from a file."""

from collections.abc import Callable

from textual.app import ComposeResult
from textual.widgets import Input, Label

from steertui.ui.dialogs.form import FIELDS_HINT, Form, labelled


class NewDirectionForm(Form):
    def __init__(self, accept: Callable[[str], None]) -> None:
        super().__init__("New direction", FIELDS_HINT)
        self._accept = accept
        self._boxes = {
            "Name": Input(placeholder="anger", compact=True),
            "Toward": Input(placeholder="furious, shouting and rude", compact=True),
            "Away from": Input(placeholder="calm, gentle and kind", compact=True),
            "Or a file of pairs": Input(placeholder="concept.yaml, pairs.xlsx or pairs.csv", compact=True),
        }

    def fields(self) -> ComposeResult:
        yield from (labelled(label, box) for label, box in self._boxes.items())
        yield Label("Without a file, the model writes the pairs, from the two descriptions.", classes="note")

    def submit(self) -> None:
        from steertui.directions.new_concept import create

        self._accept(create(*(box.value for box in self._boxes.values())))
