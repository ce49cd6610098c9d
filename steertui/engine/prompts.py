"""Turn a message and a reply's options into its prompt."""

from collections.abc import Sequence
from datetime import datetime

from steertui.engine.options import Options
from steertui.model.chat_format import ChatFormat


def prompt_of(
    chat: ChatFormat,
    options: Options,
    message: str,
    history: Sequence[tuple[str, str]] = (),
    now: datetime | None = None,
) -> tuple[int, ...]:
    return chat.prompt(message, options.system, history, options.thinking, now, options.raw, options.prefill)
