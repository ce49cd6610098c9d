"""The dialog that looks through an SAE's features, and puts one on a fader."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from textual.app import ComposeResult
from textual.content import Content
from textual.widgets import Input, OptionList
from textual.widgets.option_list import Option

from steertui.common.text import printable
from steertui.runtime.service_events import FeatureQuery, FeaturesFound, ServiceEvent
from steertui.saes.feature import FeatureMatch
from steertui.ui.dialogs.dialog import Dialog, Note
from steertui.ui.dialogs.form import TAB_KEYS, labelled

_INTRODUCTION = "A sparse autoencoder (SAE) splits a layer into features. Any of them can become a fader."


class FeaturesDialog(Dialog):
    BINDINGS = [*TAB_KEYS]

    def __init__(self, query: FeatureQuery, token: str, ask: Callable[[FeatureQuery], None]) -> None:
        """`query` has the SAE, and the tokens up to the cursor if there is one. `token` names the one at the cursor."""
        super().__init__("SAE features", "tab next field · enter look, or add · esc close", "features")
        self._query, self._token, self._ask = query, token, ask
        self._sent = query
        self._sae = Input(printable(query.sae), "a folder, or owner/name:layer on the hub", compact=True)
        self._labels = Input(printable(query.labels), "a Neuronpedia export, if you have one", compact=True)
        self._search = Input(placeholder="words of a label, or a feature's number", compact=True)
        self._text = Input(placeholder="see which features fire most on it", compact=True)
        self.note = Note(_INTRODUCTION)
        self._list = OptionList(compact=True)

    def parts(self) -> ComposeResult:
        fields = {"SAE": self._sae, "Labels": self._labels, "Search": self._search, "Or a text": self._text}
        yield from (*map(labelled, fields, fields.values()), self.note, self._list)

    def on_mount(self) -> None:
        self.set_focus(self._search if self._query.sae else self._sae)
        if self._query.sae:
            self._send(self._query)

    def on_input_submitted(self, submitted: Input.Submitted) -> None:
        query = FeatureQuery(self._sae.value.strip(), self._labels.value.strip())
        if submitted.input is self._text and self._text.value.strip():
            query = replace(query, text=self._text.value)
        elif self._search.value.strip():
            query = replace(query, search=self._search.value)
        else:
            query = replace(query, tokens=self._query.tokens)
        self._send(query)

    def on_option_list_option_selected(self, selected: OptionList.OptionSelected) -> None:
        self._send(FeatureQuery(self._sent.sae, self._sent.labels, add=int(selected.option_id or 0)))

    def receive(self, event: ServiceEvent) -> None:
        match event:
            case FeaturesFound(added=added) if added and self.is_active:
                self.dismiss()
            case FeaturesFound(note, None, failed=failed):
                self.note.say(note, failed)
            case FeaturesFound(note, tuple() as matches):
                self._show(note, matches)

    def _show(self, note: str, matches: Sequence[FeatureMatch]) -> None:
        searched = self._sent.search or self._sent.text or self._sent.tokens
        where = f" · on {self._token}" if self._sent.tokens else ""
        outcome = " · none found" if searched and not matches else ""
        self.note.say(note + where + outcome)
        self._list.set_options(Option(Content(printable(str(match))), str(match.index)) for match in matches)
        if not searched:
            self.set_focus(self._search)
        elif matches:
            self._list.highlighted = 0
            self.set_focus(self._list)

    def _send(self, query: FeatureQuery) -> None:
        self._sent = query
        self._list.clear_options()
        self.note.say("Looking…")
        self._ask(query)
