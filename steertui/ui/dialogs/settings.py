"""The dialog that sets how the next replies are generated."""

from collections.abc import Callable
from typing import TypeVar

from textual.app import ComposeResult
from textual.content import Content
from textual.widgets import Checkbox, Input, Label, TextArea

from steertui.common.errors import UserError
from steertui.common.text import printable
from steertui.engine import lanes
from steertui.engine.options import Options, Scope
from steertui.ui.dialogs.form import FIELDS_HINT, Form, labelled

N = TypeVar("N", int, float)

_SCOPES = {"all": "all: steer the prompt too", "last": "last: steer the prompt's last token too"}
_LAST_OF_GROUP = ("Max tokens", "Loop guard")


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
    def __init__(self, options: Options, accept: Callable[[Options], None]) -> None:
        super().__init__("Settings, from the next reply on", FIELDS_HINT)
        self._accept = accept
        self._system = TextArea(printable(options.system), compact=True, highlight_cursor_line=False)
        self._numbers = {
            "Max tokens": Input(str(options.max_tokens), compact=True),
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

    def fields(self) -> ComposeResult:
        yield labelled("System prompt", self._system)
        for label, box in self._numbers.items():
            yield labelled(label, box).set_class(label not in _LAST_OF_GROUP, "grouped")
        yield labelled("Scope", self._steer_prompt).add_class("grouped")
        yield labelled("Thinking", self._thinking).add_class("grouped")
        yield labelled("Simply asked", self._asked)
        yield Label("Top-k, top-p and min-p need a temperature. The loop guard needs a push.", classes="note")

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
            )
        )

    def _number_if_any(self, label: str, kind: Callable[[str], N]) -> N | None:
        return self._number(label, kind) if self._numbers[label].value.strip() else None

    def _number(self, label: str, kind: Callable[[str], N]) -> N:
        typed = self._numbers[label].value
        try:
            return kind(typed)
        except ValueError:
            raise UserError(f"{label}: {typed!r} is not a {'whole ' if kind is int else ''}number.") from None
