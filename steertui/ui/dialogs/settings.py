"""The dialog that sets how the next replies are generated."""

from collections.abc import Callable
from typing import TypeVar

from textual import events
from textual.app import ComposeResult
from textual.content import Content
from textual.widgets import Checkbox, Input, Label, TextArea

from steertui.common.errors import UserError
from steertui.common.text import printable
from steertui.engine import lanes
from steertui.engine.options import USUAL_MAX_TOKENS, Options, Scope
from steertui.runtime.pace import FULL_SPEED
from steertui.ui.dialogs.form import FIELDS_HINT, Form, labelled

N = TypeVar("N", int, float)

_SCOPES = {"all": "steer the prompt too (all)", "last": "steer the prompt's last token too (last)"}
_LAST_OF_GROUP = ("Pace", "Loop guard", "Simply asked")
_NOTES = {
    "System prompt": "Instructions that the model reads before the chat.",
    "Max tokens": "The longest that a reply may be. A token is about 3/4 of a word.",
    "Pace": "The most tokens a second for your own replies. 6 is reading speed.",
    "Temperature": "0 always takes the likeliest token. More makes replies more random.",
    "Top-k": "With a temperature: draw only from this many likeliest tokens.",
    "Top-p": "With a temperature: draw only from this top share of the odds.",
    "Min-p": "With a temperature: skip tokens below this share of the top one's odds.",
    "Seed": "It picks the random control's direction, and the draws.",
    "Repetition penalty": "Above 1, every lane avoids tokens that it has seen. 1 is off.",
    "Loop guard": "A repetition penalty that acts only while a fader pushes. 1 is off.",
    "Scope": "Without this, the model reads your message unsteered.",
    "Thinking": "It does nothing for a model that wasn't trained to think aloud.",
    "Simply asked": "It shows whether asking would have done as well as steering.",
}


class _Checkbox(Checkbox):
    """A checkbox that needs no colour. Textual's own shows an X either way, and only its colour says if it is on."""

    def __init__(self, label: str, value: bool) -> None:
        super().__init__(label, value, compact=True)

    def render(self) -> Content:
        mark = "[x] " if self.value else "[ ] "
        return Content.assemble(mark, (self.label.plain, "reverse" if self.has_focus else ""))


def _optional(value: float | None, if_empty: str) -> Input:
    return Input("" if value is None else f"{value:.10g}", f"empty: {if_empty}", compact=True)


class SettingsForm(Form):
    def __init__(self, options: Options, rate: float, accept: Callable[[Options, float], None]) -> None:
        """`rate` is the pace, which `accept` gets after the options."""
        super().__init__("Settings, from the next reply on", FIELDS_HINT)
        self._accept = accept
        self._system = TextArea(printable(options.system), compact=True, highlight_cursor_line=False)
        self._numbers = {
            "Max tokens": Input(str(options.max_tokens), compact=True),
            "Pace": _optional(rate or None, "full speed"),
            "Temperature": _optional(options.temperature, "0, greedy; with thinking, the model's own"),
            "Top-k": _optional(options.top_k, "off; with thinking, the model's own"),
            "Top-p": _optional(options.top_p, "off; with thinking, the model's own"),
            "Min-p": _optional(options.min_p, "off; with thinking, the model's own"),
            "Seed": Input(str(options.seed), compact=True),
            "Repetition penalty": Input(f"{options.repetition_penalty:g}", compact=True),
            "Loop guard": Input(f"{options.loop_guard:g}", compact=True),
        }
        self._raw = options.raw
        self._wider_scope: Scope = "last" if options.scope == "last" else "all"
        self._steer_prompt = _Checkbox(_SCOPES[self._wider_scope], options.scope != "generated")
        self._thinking = _Checkbox("let a reasoning model think aloud", options.thinking)
        self._lanes = set(lanes.chosen_kinds(options.lanes))
        self._asked = _Checkbox("a lane that asks for the trait in words", "asked" in self._lanes)
        boxes = {"Scope": self._steer_prompt, "Thinking": self._thinking, "Simply asked": self._asked}
        self._fields = {"System prompt": self._system, **self._numbers, **boxes}
        self._note = Label(classes="note")

    def fields(self) -> ComposeResult:
        for label, field in self._fields.items():
            yield labelled(label, field).set_class(label not in _LAST_OF_GROUP, "grouped")
        yield self._note

    def on_descendant_focus(self, focus: events.DescendantFocus) -> None:
        self._note.update(next((_NOTES[label] for label, field in self._fields.items() if field is focus.widget), ""))

    def on_checkbox_changed(self, change: Checkbox.Changed) -> None:
        limit = self._numbers["Max tokens"]
        if change.checkbox is self._thinking and limit.value == str(USUAL_MAX_TOKENS[not change.value]):
            limit.value = str(USUAL_MAX_TOKENS[change.value])

    def submit(self) -> None:
        kinds = lanes.chosen_kinds([*self._lanes - {"asked"}, *(["asked"] if self._asked.value else [])])
        self._accept(
            Options(
                system=self._system.text.strip(),
                raw=self._raw,
                scope=self._wider_scope if self._steer_prompt.value else "generated",
                thinking=self._thinking.value,
                max_tokens=self._number("Max tokens", int),
                temperature=self._number_if_any("Temperature", float),
                top_k=self._number_if_any("Top-k", int),
                top_p=self._number_if_any("Top-p", float),
                min_p=self._number_if_any("Min-p", float),
                seed=self._number("Seed", int),
                repetition_penalty=self._number("Repetition penalty", float),
                loop_guard=self._number("Loop guard", float),
                lanes=None if kinds == lanes.chosen_kinds(None) else kinds,
            ),
            self._number_if_any("Pace", float) or FULL_SPEED,
        )

    def _number_if_any(self, label: str, kind: Callable[[str], N]) -> N | None:
        return self._number(label, kind) if self._numbers[label].value.strip() else None

    def _number(self, label: str, kind: Callable[[str], N]) -> N:
        typed = self._numbers[label].value
        try:
            return kind(typed)
        except ValueError:
            raise UserError(f"{label}: {typed!r} is not a {'whole ' if kind is int else ''}number.") from None
