"""The dialog that sets how the next replies are generated."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

from msgspec import structs
from textual import events
from textual.app import ComposeResult
from textual.content import Content
from textual.widgets import Checkbox, Input, TextArea

from steertui.common.errors import UserError
from steertui.common.text import printable
from steertui.engine import lanes
from steertui.engine.options import CHAT, Option, Options, Scope, offered_in, token_limit
from steertui.runtime.pace import FULL_SPEED, PACE_HELP
from steertui.ui.dialogs.form import FIELDS_HINT, Form, labelled

_SCOPES = {"all": "Steer the prompt too (all)", "last": "Steer the prompt's last token too (last)"}


class _Checkbox(Checkbox):
    """A checkbox that needs no colour. Textual's own shows an X either way, and only its colour says if it is on."""

    def render(self) -> Content:
        mark = "[x] " if self.value else "[ ] "
        return Content.assemble(mark, (self.label.plain, "reverse" if self.has_focus else ""))


class _Field:
    def __init__(self, option: Option, value: Any, may_be_empty: bool = False) -> None:
        """A checkbox has the first sentence of its option's help beside it, and the rest as its note."""
        self.label, self.note, self._kind, self._may_be_empty = option.label, option.help, option.kind, may_be_empty
        self.widget: Any
        if option.kind is bool:
            caption, _, self.note = option.help.partition(". ")
            self.widget = _Checkbox(caption[0].lower() + caption[1:], value, compact=True)
        elif option.kind is str:
            self.widget = TextArea(printable(value), compact=True, highlight_cursor_line=False)
        else:
            typed = "" if value is None else f"{value:.10g}"
            self.widget = Input(typed, f"empty: {option.unset}" if may_be_empty else "", compact=True)

    def value(self) -> Any:
        if self._kind is str:
            return self.widget.text.strip()
        typed = self.widget.value
        try:
            return None if self._may_be_empty and not typed.strip() else self._kind(typed)
        except ValueError:
            raise UserError(
                f"{self.label}: {typed!r} is not a {'whole ' if self._kind is int else ''}number."
            ) from None


def _switch(label: str, words: str, on: bool) -> _Field:
    return _Field(Option(words, label=label, kind=bool), on)


class SettingsForm(Form):
    def __init__(self, options: Options, rate: float, accept: Callable[[Options, float], None]) -> None:
        """`rate` is the pace, which `accept` gets after the options."""
        super().__init__("Settings, from the next reply on", FIELDS_HINT)
        self._options, self._accept = options, accept
        self._wider_scope: Scope = "last" if options.scope == "last" else "all"
        # These two options have more values than a chat needs, so each gets a checkbox.
        scope = f"{_SCOPES[self._wider_scope]}. Without this, the model reads your message unsteered."
        asked = "A lane that asks for the trait in words. It shows whether asking would have done as well as steering."
        switches = {
            "scope": _switch("Scope", scope, options.scope != "generated"),
            "lanes": _switch("Simply asked", asked, "asked" in lanes.chosen_kinds(options.lanes)),
        }
        self._fields = {
            name: switches.get(name) or _Field(option, getattr(options, name), getattr(Options(), name) is None)
            for name, option in offered_in(CHAT).items()
        }
        self._pace = _Field(
            Option(PACE_HELP, unset="full speed", label="Pace", kind=float), rate or None, may_be_empty=True
        )

    def fields(self) -> ComposeResult:
        system, limit, *numbers = (field for field in self._fields.values() if not isinstance(field.widget, Checkbox))
        boxes = [field for field in self._fields.values() if isinstance(field.widget, Checkbox)]
        for group in ([system, limit, self._pace], numbers, boxes):
            for field in group:
                yield labelled(field.label, field.widget).set_class(field is not group[-1], "grouped")
        yield self.note

    def on_descendant_focus(self, focus: events.DescendantFocus) -> None:
        fields = (*self._fields.values(), self._pace)
        self.note.say(next((field.note for field in fields if field.widget is focus.widget), ""))

    def on_checkbox_changed(self, change: Checkbox.Changed) -> None:
        if change.checkbox is self._fields["thinking"].widget:
            limit = self._fields["max_tokens"]
            with suppress(UserError):  # Confirming the form says what is wrong with the limit.
                limit.widget.value = str(token_limit(limit.value(), change.value))

    def submit(self) -> None:
        values = {name: field.value() for name, field in self._fields.items()}
        others = [kind for kind in lanes.chosen_kinds(self._options.lanes) if kind != "asked"]
        kinds = lanes.chosen_kinds([*others, "asked"] if values["lanes"] else others)
        values["lanes"] = None if kinds == lanes.chosen_kinds(None) else kinds
        values["scope"] = self._wider_scope if values["scope"] else "generated"
        self._accept(structs.replace(self._options, **values), self._pace.value() or FULL_SPEED)
