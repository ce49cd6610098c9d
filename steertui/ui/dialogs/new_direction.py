"""The dialog that makes a new direction from a sentence or from a file."""

from collections.abc import Callable
from typing import TYPE_CHECKING

from textual.app import ComposeResult
from textual.widgets import Input, Label

from steertui.ui.dialogs.form import FIELDS_HINT, Form, labelled

if TYPE_CHECKING:
    from steertui.directions.storage.new_concept import Description


class NewDirectionForm(Form):
    def __init__(self, accept: Callable[["str | Description"], None]) -> None:
        """`accept` gets a description, or the name of a concept that came from a file."""
        super().__init__("New direction", FIELDS_HINT)
        self._accept = accept
        self._boxes = {
            "Name": Input(placeholder="lighthouses", compact=True),
            "Toward": Input(placeholder="obsessed with lighthouses", compact=True),
            "Away from": Input(placeholder="optional: an opposite", compact=True),
            "Or a file of pairs": Input(placeholder="concept.yaml, pairs.xlsx or pairs.csv", compact=True),
        }

    def fields(self) -> ComposeResult:
        yield from (labelled(label, box) for label, box in self._boxes.items())
        yield Label("Without a file, the model writes examples from your sentence.", classes="note")

    def submit(self) -> None:
        from steertui.directions.storage import new_concept

        name, trait, opposite, file = (box.value for box in self._boxes.values())
        self._accept(
            new_concept.from_file(name, file) if file.strip() else new_concept.described(name, trait, opposite)
        )
