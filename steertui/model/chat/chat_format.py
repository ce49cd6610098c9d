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
from steertui.model.chat import tool_formats
from steertui.model.chat.messages import Message, Tool, ToolChat
from steertui.model.chat.thinking import (
    HARMONY_REPLY_ENDS,
    Markers,
    ends_in_thinking,
    marker_tokens,
    markers_of,
    thinking_tags,
)

PROMPT_VERSION = 2
"""Raise it whenever a conversation can get another prompt, and keep the old way in `sessions/earlier_prompts.py`."""

_MARK = "QXZMARK"
_CLOCK_CALL = re.compile(r"""strftime_now\(\s*(['"])(.*?)\1\s*\)""")
_HELLO = Message("user", "Hello QXZ")
_WITH_SYSTEM = (Message("system", _MARK), _HELLO)
TRIALS = {
    "user": (Message("user", _MARK),),
    "assistant": (_HELLO, Message("assistant", _MARK), _HELLO),
    "system": _WITH_SYSTEM,
}
"""For each role, a conversation in which only that role's message has the mark."""


class PromptError(UserError):
    """A request can't be answered as it stands. The message names no file or fader, so its sender may see it."""

    def __init__(self, problem: str, parameter: str = "") -> None:
        """`parameter` names the API's parameter that is at fault, if that isn't the prompt itself."""
        super().__init__(problem)
        self.parameter = parameter


class ChatFormat:
    _SWITCHES: tuple[str, ...] = ("enable_thinking", "thinking")
    """The variables by which templates turn thinking on."""

    def __init__(self, tokenizer: Any, bos: int | None = None) -> None:
        """`bos` is a token that must begin every prompt, even if the template leaves it out."""
        self.tokenizer, self._bos = tokenizer, bos
        self.has_template = bool(tokenizer.chat_template)
        self.anchor = self.encode("a")[-1]
        """An ordinary token to decode others after, since a text's first token loses its leading space."""
        added = tokenizer.added_tokens_decoder
        self._added = {token.content for token in added.values()}
        self._special = {token.content: index for index, token in added.items() if token.special}
        self._special_ids = set(self._special.values())

        # Each trial of the template runs with what the ones before it have found.
        self._roles_in_parts: set[str] = set()
        self._thinks_unasked = False
        self._adapt_to_template()
        self._takes_system = self._reaches_prompt("system")
        self._takes_history = self._reaches_prompt("assistant")
        has_switch = self._switch_works([_HELLO])
        # Granite and Magistral ask for thinking only in their default system prompt, which the user's would replace.
        self._system_stops_thinking = has_switch and not self._switch_works(_WITH_SYSTEM)
        self.can_think = has_switch or thinking_tags(self.markers(thinking=True))[1] in str(tokenizer.chat_template)

    @cached_property
    def digest(self) -> str:
        """Directions are stored by this digest of the template. A suffix names each change to its own prompts."""
        hello = self.encode(self._trial([_HELLO]))
        adds_bos = self.has_template and self._with_bos(hello) != hello
        additions = {"+parts": self._roles_in_parts, "+answer": self._thinks_unasked, "+bos": adds_bos}
        digest = hashlib.sha256(repr(self.tokenizer.chat_template).encode()).hexdigest()[:16]
        return digest + "".join(name for name, is_added in additions.items() if is_added)

    def check(self, model: str) -> None:
        """Refuse a template that loses a message. A system prompt that it would lose goes into the first message."""
        self._render([_HELLO])  # If the template itself refuses, its reason is the best one.
        if not self._reaches_prompt("user"):
            raise UserError(f"{model}'s chat template leaves the user's message out of the prompt. Pick another model.")

    @cached_property
    def tool_format(self) -> tool_formats.ToolFormat | None:
        """How the model writes its calls of tools, or None if its template has no tools that can be used here."""
        return tool_formats.recognise(self._trial)

    def markers(self, thinking: bool) -> Markers:
        """Name the markers that set a reply's thinking apart from its answer."""
        return markers_of(str(self.tokenizer.chat_template), self._added, thinking)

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
        """Encode the chat up to where the reply starts. `history` holds (message, reply) pairs.

        Some templates put the date into the prompt. `now` stands in for the clock, to get an earlier prompt again.
        With `raw` the template is left out, and `prefill` is a start for the reply. If the template has tools,
        the messages of `tool_chat` take the place of `history` and `message`.
        """
        if history and not (raw or self._takes_history):
            raise PromptError("The model's chat template leaves earlier turns out of the prompt. Start a new chat.")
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
        if raw or not self.has_template:
            return self.encode(_as_one_text(turns) + prefill, special=True)
        # The tokenizer would add a second BOS token to the one that a template writes.
        return self._with_bos(self.encode(self._render(turns, tools, thinking, now) + prefill))

    def reply(self, text: str) -> tuple[int, ...]:
        """Encode an example's reply. Without a template, a space has to separate it from its prompt."""
        return self.encode(text if self.has_template or not text else f" {text}")

    def encode(self, text: str, special: bool = False) -> tuple[int, ...]:
        return tuple(self.tokenizer.encode(text, add_special_tokens=special, verbose=False))

    def escape_special(self, text: str) -> str:
        """Put a space into any part of a stranger's text that would be taken for one of the template's own tokens."""
        for token in self._special:
            text = text.replace(token, f"{token[0]} {token[1:]}")
        return text

    def start_token(self) -> tuple[int]:
        """Pick a token to put before a text that isn't a chat, since the first token's activation is enormous."""
        candidates = (self.tokenizer.bos_token_id, self.tokenizer.eos_token_id, self.anchor)
        return (next(token for token in candidates if token is not None),)

    def decode(self, ids: Sequence[int], special: bool = False) -> str:
        text = self.tokenizer.decode(list(ids), skip_special_tokens=not special, clean_up_tokenization_spaces=False)
        return str(text)

    def decode_with_markers(self, ids: Sequence[int], markers: Collection[int]) -> str:
        """Decode tokens without the special ones, except for those in `markers`."""
        if not any(token in markers for token in ids):
            return self.decode(ids)
        return self.decode([token for token in ids if token in markers or token not in self._special_ids], special=True)

    def prompt_text(self, ids: Sequence[int]) -> str:
        """Decode a whole prompt, without a first token that the tokenizer would add by itself."""
        return self.decode(ids[self._added_tokens(ids) :], special=True)

    def prompt_texts(self, ids: Sequence[int]) -> list[str]:
        """List what each of a prompt's tokens adds to its text."""
        added = self._added_tokens(ids)
        return [""] * added + [*map(TextStream(self, self._special).add, ids[added:])]

    def reply_text(self, ids: Sequence[int]) -> str:
        """Decode a reply, without a last character that the token limit has cut in two."""
        return "".join(map(TextStream(self).add, ids))

    def continues(self, begun: bool) -> bool:
        """Say whether a reply goes on from the prompt's own text, so that a space before its first token counts."""
        return begun or not self.has_template

    def text_of(self, token: int) -> str:
        """Decode one token with its leading space."""
        return self.decode([self.anchor, token], special=True)[len(self.decode([self.anchor])) :]

    def piece(self, token: int) -> str:
        """Decode one token to show, or return its id if it is only part of a character."""
        text = self.text_of(token)
        return text if text and "\ufffd" not in text else f"<{token}>"

    def opens_thinking(self, prompt: Sequence[int]) -> bool:
        """Tell whether the template has put in the opening tag itself, so that the reply starts inside its thinking."""
        return ends_in_thinking(self.decode(prompt[-8:], special=True), self.markers(thinking=True))

    def turn_end(self) -> set[int]:
        """Find the special token that closes a reply in the template. Some generation configs leave it out."""
        if not self.has_template:
            return set()
        if self.markers(thinking=True) == "harmony":  # What closes an earlier reply there closes the thinking too.
            return self.special_ids(HARMONY_REPLY_ENDS)
        return self.message_end()

    def message_end(self) -> set[int]:
        """Return the special token that follows an earlier reply in the template, if there is one."""
        text = self._render(TRIALS["assistant"])
        return self._special_ids.intersection(self.encode(text.partition(_MARK)[2])[:1])

    def special_ids(self, tokens: Collection[str]) -> set[int]:
        return {self._special[token] for token in tokens if token in self._special}

    def _added_tokens(self, ids: Sequence[int]) -> int:
        return int(tuple(ids[:1]) == self.encode("", special=True)[:1])

    def _with_bos(self, ids: tuple[int, ...]) -> tuple[int, ...]:
        return ids if self._bos is None or ids[:1] == (self._bos,) else (self._bos, *ids)

    def _adapt_to_template(self) -> None:
        """Find the roles whose content must be a list of parts, and whether the model is always told to think."""
        for role in TRIALS:
            # Where only the system prompt is lost, it goes into the first message.
            if not self._reaches_prompt(role) and (role != "system" or self._roles_in_parts):
                self._roles_in_parts.add(role)
                if not self._reaches_prompt(role):
                    self._roles_in_parts.remove(role)
        opening, closing = thinking_tags(self.markers(thinking=False))
        text = self._trial([_HELLO])
        self._thinks_unasked = opening in text and closing not in text.rpartition(_HELLO.content)[2]

    def _reaches_prompt(self, role: str) -> bool:
        """Tell whether the template keeps this role's text and the user's, and doesn't just print a list of parts."""
        text = self._trial(TRIALS[role])
        return all(turn.content in text and f"'text': '{turn.content}" not in text for turn in TRIALS[role])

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
        messages = [turn.for_template(turn.role.replace("tool", "user") in self._roles_in_parts) for turn in turns]
        offer = {"tools": [tool.for_template() for tool in tools]} if tools else {}
        switches = dict.fromkeys(self._SWITCHES, thinking)
        try:
            text = self.tokenizer.apply_chat_template(
                messages, tokenize=False, add_generation_prompt=True, **offer, **switches, **clock
            )
        except (TemplateError, TypeError) as error:  # A tool's schema may hold any type where a template wants text.
            raise PromptError(f"The model's chat template refused this conversation: {error}") from None
        return str(text) + ("" if thinking else self._past_thinking(text))

    def _past_thinking(self, text: str) -> str:
        """Return what must follow the text of a template that has no switch, for the reply to start with its answer."""
        markers = self.markers(thinking=False)
        opening, closing = thinking_tags(markers)
        if markers == "harmony":
            return closing if text.endswith("<|start|>assistant") else ""
        if not self._thinks_unasked or opening not in text or text.rstrip().endswith(closing):
            return ""
        if not ends_in_thinking(text, markers):  # Its default system prompt tells the model to open the thinking.
            return opening + closing
        return f"\n{closing}\n\n" if text.endswith("\n") else closing

    def _stopped_clock(self, now: datetime, with_tools: bool) -> dict[str, Any]:
        """Rewrite the template's calls of the clock as look-ups of `now`, since it can be passed only plain data."""
        by_use = self.tokenizer.chat_template  # Some models have a template of their own for chats with tools.
        for_tools = by_use.get("tool_use") if with_tools and isinstance(by_use, dict) else None
        template = for_tools or self.tokenizer.get_chat_template()
        times = {call[2]: now.strftime(call[2]) for call in _CLOCK_CALL.finditer(template)}
        return {"chat_template": _CLOCK_CALL.sub(r"stopped_clock[\1\2\1]", template), "stopped_clock": times}


def _as_one_text(turns: Sequence[Message]) -> str:
    """Join the turns into a text to continue. A reply runs on from its message, and a blank line separates turns."""
    return "".join(turn.content if turn.role == "user" else f"{turn.content}\n\n" for turn in turns)


class TextStream:
    """Decodes a reply token by token, holding back the bytes of a character until it is whole."""

    def __init__(self, chat: ChatFormat, markers: Collection[str] | None = None, continues: bool = False) -> None:
        """`markers` are the special tokens to keep, by default those that mark the thinking. A reply that `continues`
        a text keeps its leading space."""
        markers = marker_tokens(chat.markers(thinking=True)) if markers is None else markers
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
