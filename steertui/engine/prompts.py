"""Turn a message and a reply's options into its prompt, and the reply's tokens into text."""

from collections.abc import Sequence
from datetime import datetime

from steertui.engine.options import Options
from steertui.engine.record.events import ReplyStarted
from steertui.model.chat.chat_format import ChatFormat, TextStream
from steertui.model.chat.messages import ToolChat
from steertui.model.chat.thinking import marker_tokens


def prompt_of(
    chat: ChatFormat,
    options: Options,
    message: str,
    history: Sequence[tuple[str, str]] = (),
    now: datetime | None = None,
    tool_chat: ToolChat | None = None,
) -> tuple[int, ...]:
    return chat.prompt(message, options.system, history, options.thinking, now, options.raw, options.prefill, tool_chat)


def text_stream(chat: ChatFormat, started: ReplyStarted) -> TextStream:
    """Make what decodes one lane of a reply."""
    tool_format = chat.tool_format if started.tools else None
    markers = marker_tokens(started.markers) if started.markers else ()
    markers += (*tool_format.openers, *tool_format.other_markers) if tool_format else ()
    return TextStream(chat, markers, chat.continues(bool(started.options.raw or started.options.prefill)))
