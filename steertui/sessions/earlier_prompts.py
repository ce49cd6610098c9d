"""Make prompts as earlier releases made them, faults included, so that their logs still verify."""

from dataclasses import replace
from typing import Any

from steertui.engine.record.events import ReplyStarted
from steertui.model.chat.chat_format import PROMPT_VERSION, TRIALS, ChatFormat
from steertui.model.chat.thinking import Markers, markers_of
from steertui.model.model import Model


class _Version1(ChatFormat):
    """It takes a template's text as it comes, adds no BOS token, and knows fewer markers."""

    def __init__(self, tokenizer: Any) -> None:
        super().__init__(tokenizer)
        self._takes_history = True
        self._takes_system = TRIALS["system"][0].content in self._trial(TRIALS["system"])

    def markers(self, thinking: bool) -> Markers:
        markers = markers_of(str(self.tokenizer.chat_template), (), thinking)
        return markers if markers in ("granite", "granite3.2", "gemma", "harmony") else "think"

    def _adapt_to_template(self) -> None:
        """This version left the messages and the thinking as they were."""


class _WithoutMarkers(_Version1):
    """It knows no switch but `enable_thinking`, and no marker but `<think>`."""

    _SWITCHES = ("enable_thinking",)

    def __init__(self, tokenizer: Any) -> None:
        super().__init__(tokenizer)
        self._system_stops_thinking = False

    def markers(self, thinking: bool) -> Markers:
        return "think"

    def continues(self, begun: bool) -> bool:
        return False


def as_logged(model: Model, started: ReplyStarted) -> Model:
    """Return the model with the chat format and the end tokens that this reply was written with."""
    if not started.markers:
        end_tokens = model.end_tokens | model.chat.message_end()
        return replace(model, end_tokens=end_tokens, chat=_WithoutMarkers(model.chat.tokenizer))
    return replace(model, chat=_Version1(model.chat.tokenizer)) if started.prompt_version < PROMPT_VERSION else model
