"""The dialog that sets how the next replies are generated."""

from collections.abc import Callable
from typing import TypeVar

from textual.app import ComposeResult
from textual.content import Content
from textual.widgets import Checkbox, Input, Label, TextArea

from steertui.common.errors import UserError
from steertui.common.text import printable
from steertui.engine.options import Options
from steertui.ui.dialogs.form import FIELDS_HINT, Form, labelled

N = TypeVar("N", int, float)


class _Checkbox(Checkbox):
    """A checkbox that needs no colour. Textual's own shows an X either way, and only its colour says if it is on."""

    def __init__(self, label: str, value: bool) -> None:
        super().__init__(label, value, compact=True)

    def render(self) -> Content:
        mark = "[x] " if self.value else "[ ] "
        return Content.assemble(mark, (self.label.plain, "reverse" if self.has_focus else ""))


class SettingsForm(Form):
    def __init__(self, options: Options, accept: Callable[[Options], None]) -> None:
        super().__init__("Settings, from the next reply on", FIELDS_HINT)
        self._accept = accept
        self._system = TextArea(printable(options.system), compact=True, highlight_cursor_line=False)
        self._numbers = {
            "Max tokens": Input(str(options.max_tokens), compact=True),
            "Temperature": Input(f"{options.temperature:g}", compact=True),
            "Seed": Input(str(options.seed), compact=True),
            "Repetition penalty": Input(f"{options.repetition_penalty:g}", compact=True),
            "Loop guard": Input(f"{options.loop_guard:g}", compact=True),
        }
        self._steer_prompt = _Checkbox("all: steer the prompt too", options.scope == "all")
        self._thinking = _Checkbox("let a reasoning model think aloud", options.thinking)

    def fields(self) -> ComposeResult:
        yield labelled("System prompt", self._system)
        yield from (labelled(label, box) for label, box in self._numbers.items())
        yield labelled("Scope", self._steer_prompt)
        yield labelled("Thinking", self._thinking)
        yield Label("Temperature 0 is greedy. The loop guard is a penalty only under a push.", classes="note")

    def submit(self) -> None:
        self._accept(
            Options(
                system=self._system.text.strip(),
                scope="all" if self._steer_prompt.value else "generated",
                thinking=self._thinking.value,
                max_tokens=self._number("Max tokens", int),
                temperature=self._number("Temperature", float),
                seed=self._number("Seed", int),
                repetition_penalty=self._number("Repetition penalty", float),
                loop_guard=self._number("Loop guard", float),
            )
        )

    def _number(self, label: str, kind: Callable[[str], N]) -> N:
        typed = self._numbers[label].value
        try:
            return kind(typed)
        except ValueError:
            raise UserError(f"{label}: {typed!r} is not a {'whole ' if kind is int else ''}number.") from None
