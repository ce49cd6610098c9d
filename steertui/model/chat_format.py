"""Turn a conversation into the token ids that a model expects, and its tokens back into text."""

import hashlib
import re
from collections.abc import Collection, Sequence
from datetime import datetime
from functools import cached_property
from typing import Any

from jinja2 import TemplateError
from msgspec import structs

from steertui.common.errors import UserError
from steertui.model import tool_formats
from steertui.model.messages import Message, Tool, ToolChat
from steertui.model.thinking import (
    HARMONY_ANSWER,
    HARMONY_REPLY_ENDS,
    Markers,
    ends_in_thinking,
    marker_tokens,
    markers_of,
)

_MARK = "QXZMARK"
_CLOCK_CALL = re.compile(r"""strftime_now\(\s*(['"])(.*?)\1\s*\)""")
_HELLO = Message("user", "Hello")
_WITH_SYSTEM = (Message("system", _MARK), _HELLO)


class PromptError(UserError):
    """A request can't be answered as it stands. The message names no file or fader, so its sender may see it."""

    def __init__(self, problem: str, parameter: str = "") -> None:
        """`parameter` names the API's parameter that is at fault, if that isn't the prompt itself."""
        super().__init__(problem)
        self.parameter = parameter


class ChatFormat:
    def __init__(self, tokenizer: Any, think_tags_only: bool = False) -> None:
        """`think_tags_only` gives the format of a reply that was logged without `markers`. It knows no switch but
        `enable_thinking` and no marker but `<think>`, and drops every special token from a text."""
        self.tokenizer = tokenizer
        self.digest = hashlib.sha256(repr(tokenizer.chat_template).encode()).hexdigest()[:16]
        self.has_template = bool(tokenizer.chat_template)
        self._think_tags_only = think_tags_only
        self.anchor = self.encode("a")[-1]
        """An ordinary token to decode others after, since a text's first token loses its leading space."""
        added = tokenizer.added_tokens_decoder
        self._special = {token.content: index for index, token in added.items() if token.special}
        self._kept = set() if think_tags_only else self.special_ids(marker_tokens(self.markers(thinking=True)))
        self._dropped = set(self._special.values()) - self._kept

        self._takes_system = _MARK in self._trial(_WITH_SYSTEM)
        has_switch = self._switch_works([_HELLO])
        # Granite asks for thinking only in its default system prompt, which the user's own would replace.
        self._system_stops_thinking = has_switch and not self._switch_works(_WITH_SYSTEM) and not think_tags_only
        always_thinks = ends_in_thinking(self._trial([_HELLO], thinking=True), self.markers(thinking=True))
        self.can_think = self.has_template and (has_switch or always_thinks)

    @cached_property
    def tool_format(self) -> tool_formats.ToolFormat | None:
        """How the model writes its calls of tools, or None if its template has no tools that can be used here."""
        return tool_formats.recognise(self._trial)

    def markers(self, thinking: bool) -> Markers:
        """Name the markers that set a reply's thinking apart from its answer."""
        return "think" if self._think_tags_only else markers_of(str(self.tokenizer.chat_template), thinking)

    def prompt(
        self,
        message: str,
        system: str = "",
        history: Sequence[tuple[str, str]] = (),
        thinking: bool = False,
        now: datetime | None = None,
        raw: bool = False,
        prefill: str = "",
        tool_chat: ToolChat | None = None,
    ) -> tuple[int, ...]:
        """Give the ids up to where the reply starts. `history` holds (message, reply) pairs.

        Some templates put the date into the prompt. `now` stands in for the clock, to get an earlier prompt again.
        With `raw` the template is left out, and `prefill` is a start for the reply. If the template has tools,
        the messages of `tool_chat` take the place of `history` and `message`.
        """
        turns, tools = list[Message](), tuple[Tool, ...]()
        for earlier_message, reply in history:
            turns += [Message("user", earlier_message), Message("assistant", reply)]
        turns.append(Message("user", message))
        if tool_chat and self.tool_format:
            turns, tools = [*map(self.tool_format.with_calls_written, tool_chat.messages)], tool_chat.tools
        if system and self._has_place_for_system(thinking, tools):
            turns.insert(0, Message("system", system))
        elif system:
            turns[0] = structs.replace(turns[0], content=f"{system}\n\n{turns[0].content}")
        text = _as_one_text(turns) if raw else self._render(turns, tools, thinking, now)
        # A rendered template holds its BOS token already.
        return self.encode(text + prefill, special=raw or not self.has_template)

    def reply(self, text: str) -> tuple[int, ...]:
        """Give the ids of an example's reply. Without a template, a space has to separate it from its prompt."""
        return self.encode(text if self.has_template or not text else f" {text}")

    def encode(self, text: str, special: bool = False) -> tuple[int, ...]:
        return tuple(self.tokenizer.encode(text, add_special_tokens=special, verbose=False))

    def escape_special(self, text: str) -> str:
        """Put a space into any part of a stranger's text that would be taken for one of the template's own tokens."""
        for token in self._special:
            text = text.replace(token, f"{token[0]} {token[1:]}")
        return text

    def start_token(self) -> tuple[int]:
        """Give a token to put before a text that isn't a chat, since the first token's activation is enormous."""
        candidates = (self.tokenizer.bos_token_id, self.tokenizer.eos_token_id, self.anchor)
        return (next(token for token in candidates if token is not None),)

    def decode(self, ids: Sequence[int], special: bool = False) -> str:
        text = self.tokenizer.decode(list(ids), skip_special_tokens=not special, clean_up_tokenization_spaces=False)
        return str(text)

    def decode_with_markers(self, ids: Sequence[int], more: Collection[int] = ()) -> str:
        """Decode tokens without the special ones, except for those that mark the thinking, and those in `more`."""
        if not any(token in self._kept or token in more for token in ids):
            return self.decode(ids)
        return self.decode([token for token in ids if token in more or token not in self._dropped], special=True)

    def prompt_text(self, ids: Sequence[int]) -> str:
        """Give the text of a whole prompt, without a first token that the tokenizer would add by itself."""
        return self.decode(ids[self._added_tokens(ids) :], special=True)

    def prompt_texts(self, ids: Sequence[int]) -> list[str]:
        """Give what each of a prompt's tokens adds to its text."""
        added = self._added_tokens(ids)
        return [""] * added + [*map(TextStream(self, self._special).add, ids[added:])]

    def reply_text(self, ids: Sequence[int]) -> str:
        """Give a reply's text, without a last character that the token limit has cut in two."""
        return "".join(map(TextStream(self).add, ids))

    def text_of(self, token: int) -> str:
        """Give one token's text with its leading space."""
        return self.decode([self.anchor, token], special=True)[len(self.decode([self.anchor])) :]

    def piece(self, token: int) -> str:
        """Give one token's text to show, or its id if it is only part of a character."""
        text = self.text_of(token)
        return text if text and "\ufffd" not in text else f"<{token}>"

    def opens_thinking(self, prompt: Sequence[int]) -> bool:
        """Tell whether the template has put in the opening tag itself, so that the reply starts inside its thinking."""
        return ends_in_thinking(self.decode(prompt[-8:], special=True), self.markers(thinking=True))

    def turn_end(self) -> set[int]:
        """Give the special token that closes a reply in the template. Some generation configs leave it out."""
        if not self.has_template:
            return set()
        if self.markers(thinking=True) == "harmony":  # What closes an earlier reply there closes the thinking too.
            return self.special_ids(HARMONY_REPLY_ENDS)
        text = self._render([_HELLO, Message("assistant", _MARK), _HELLO])
        return set(self._special.values()).intersection(self.encode(text.partition(_MARK)[2])[:1])

    def special_ids(self, tokens: Collection[str]) -> set[int]:
        return {self._special[token] for token in tokens if token in self._special}

    def _added_tokens(self, ids: Sequence[int]) -> int:
        return int(tuple(ids[:1]) == self.encode("", special=True)[:1])

    def _has_place_for_system(self, thinking: bool, tools: Sequence[Tool]) -> bool:
        if tools and self.tool_format:
            # Granite says how to call a tool only in its default system prompt, which the user's own would replace.
            opener = self.tool_format.openers[0]
            if opener in self._trial([_HELLO], tools) and opener not in self._trial(_WITH_SYSTEM, tools):
                return False
        return self._takes_system and not (thinking and self._system_stops_thinking)

    def _trial(
        self, turns: Sequence[Message], tools: Sequence[Tool] = (), thinking: bool = False, now: datetime | None = None
    ) -> str:
        """Render a conversation to see what the template does with it. If it refuses, the text is empty."""
        try:
            return self._render(turns, tools, thinking, now)
        except PromptError:
            return ""

    def _switch_works(self, turns: Sequence[Message]) -> bool:
        now = datetime.now()  # A clock that ticks between the two would look like a switch.
        return self._trial(turns, thinking=True, now=now) != self._trial(turns, thinking=False, now=now)

    def _render(
        self, turns: Sequence[Message], tools: Sequence[Tool] = (), thinking: bool = False, now: datetime | None = None
    ) -> str:
        if not self.has_template:
            return _as_one_text(turns)
        clock = self._stopped_clock(now, bool(tools)) if now else {}
        messages = [turn.for_template() for turn in turns]
        offer = {"tools": [tool.for_template() for tool in tools]} if tools else {}
        switches = {"enable_thinking": thinking} | ({} if self._think_tags_only else {"thinking": thinking})
        try:
            text = self.tokenizer.apply_chat_template(
                messages, tokenize=False, add_generation_prompt=True, **offer, **switches, **clock
            )
        except (TemplateError, TypeError) as error:  # A tool's schema may hold any type where a template wants text.
            raise PromptError(f"The model's chat template refused this conversation: {error}") from None
        # Harmony has no switch. A reply that starts in the final channel has no place to think.
        if not thinking and self.markers(thinking) == "harmony" and text.endswith("<|start|>assistant"):
            text += HARMONY_ANSWER
        return str(text)

    def _stopped_clock(self, now: datetime, with_tools: bool) -> dict[str, Any]:
        """Rewrite the template's calls of the clock as look-ups of `now`, since it can be passed only plain data."""
        by_use = self.tokenizer.chat_template  # Some models have a template of their own for chats with tools.
        for_tools = by_use.get("tool_use") if with_tools and isinstance(by_use, dict) else None
        template = for_tools or self.tokenizer.get_chat_template()
        times = {call[2]: now.strftime(call[2]) for call in _CLOCK_CALL.finditer(template)}
        return {"chat_template": _CLOCK_CALL.sub(r"stopped_clock[\1\2\1]", template), "stopped_clock": times}


def _as_one_text(turns: Sequence[Message]) -> str:
    """Give a text to continue. A reply runs on from its message, and a blank line separates turns."""
    return "".join(turn.content if turn.role == "user" else f"{turn.content}\n\n" for turn in turns)


class TextStream:
    """Decodes a reply token by token, holding back the bytes of a character until it is whole."""

    def __init__(self, chat: ChatFormat, markers: Collection[str] = (), continues: bool = False) -> None:
        """`markers` are further special tokens to keep. A reply that `continues` a text keeps its leading space."""
        self._chat, self._markers = chat, chat.special_ids(markers)
        # Decoding starts a little before the new tokens, since a text's first token loses its leading space.
        self._ids = [chat.anchor] if continues else []
        self._whole_tokens = len(self._ids)
        self._shown_characters = len(chat.decode(self._ids))

    def add(self, token: int) -> str:
        self._ids.append(token)
        text = self._chat.decode_with_markers(self._ids, self._markers)
        complete = text.rstrip("\ufffd")
        new = complete[self._shown_characters :]
        if new and complete == text:
            self._ids = self._ids[self._whole_tokens :]
            self._whole_tokens = len(self._ids)
            self._shown_characters = len(self._chat.decode_with_markers(self._ids, self._markers))
        else:
            self._shown_characters += len(new)
        return new
