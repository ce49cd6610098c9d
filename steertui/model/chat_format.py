"""Turn a conversation into the token ids that a model expects, and its tokens back into text."""

import hashlib
import re
from collections.abc import Sequence
from datetime import datetime
from typing import Any

from jinja2 import TemplateError

from steertui.common.errors import UserError

_MARK = "QXZMARK"
_CLOCK_CALL = re.compile(r"""strftime_now\(\s*(['"])(.*?)\1\s*\)""")


class ChatFormat:
    def __init__(self, tokenizer: Any) -> None:
        self.tokenizer = tokenizer
        self.digest = hashlib.sha256(repr(tokenizer.chat_template).encode()).hexdigest()[:16]
        self.has_template = bool(tokenizer.chat_template)
        try:
            shown = self._render([("system", _MARK), ("user", "Hello")], thinking=False)
        except UserError:
            shown = ""
        self._takes_system = _MARK in shown
        self._anchor = self.encode("a")[-1]

    def prompt(
        self,
        message: str,
        system: str = "",
        history: Sequence[tuple[str, str]] = (),
        thinking: bool = False,
        now: datetime | None = None,
    ) -> tuple[int, ...]:
        """The ids up to where the reply starts. `history` holds (message, reply) pairs.

        Some templates write the date into the prompt. `now` stands in for the clock, to get an earlier prompt again.
        """
        turns = [turn for asked, replied in history for turn in (("user", asked), ("assistant", replied))]
        turns.append(("user", message))
        if system and self._takes_system:
            turns.insert(0, ("system", system))
        elif system:
            turns[0] = ("user", f"{system}\n\n{turns[0][1]}")
        # A rendered template holds its BOS token already.
        return self.encode(self._render(turns, thinking, now), special=not self.has_template)

    def reply(self, text: str) -> tuple[int, ...]:
        """The ids of an example's reply. Without a template, a space has to part it from its prompt."""
        return self.encode(text if self.has_template or not text else f" {text}")

    def encode(self, text: str, special: bool = False) -> tuple[int, ...]:
        return tuple(self.tokenizer.encode(text, add_special_tokens=special, verbose=False))

    def inert(self, text: str) -> str:
        """A stranger's text, with a space in whatever would be read as one of the template's own tokens."""
        for mark in (it.content for it in self.tokenizer.added_tokens_decoder.values() if it.special):
            text = text.replace(mark, f"{mark[0]} {mark[1:]}")
        return text

    def opening(self) -> tuple[int]:
        """A token to put before a text that is no chat, since the first token's activation is enormous."""
        marks = (self.tokenizer.bos_token_id, self.tokenizer.eos_token_id, self._anchor)
        return (next(it for it in marks if it is not None),)

    def decode(self, ids: Sequence[int], special: bool = False) -> str:
        return str(
            self.tokenizer.decode(list(ids), skip_special_tokens=not special, clean_up_tokenization_spaces=False)
        )

    def reply_text(self, ids: Sequence[int]) -> str:
        """A reply's text, without a last character that the token limit has cut in two."""
        stream = TextStream(self)
        return "".join(map(stream.add, ids))

    def piece(self, token: int) -> str:
        """One token's text with its leading space, or its id if it is only part of a character."""
        text = self.decode([self._anchor, token], special=True)[len(self.decode([self._anchor])) :]
        return text if text and "\ufffd" not in text else f"<{token}>"

    def opens_thinking(self, prompt: Sequence[int]) -> bool:
        """Some templates write the opening tag themselves, so the reply starts inside its thinking."""
        return self.decode(prompt[-8:], special=True).rstrip().endswith("<think>")

    def turn_end(self) -> set[int]:
        """The special token that closes a reply in the template. Some generation configs leave it out."""
        if not self.has_template:
            return set()
        text = self._render([("user", "Hello"), ("assistant", _MARK), ("user", "Hello")], thinking=False)
        special = {index for index, token in self.tokenizer.added_tokens_decoder.items() if token.special}
        return special.intersection(self.encode(text.partition(_MARK)[2])[:1])

    def _render(self, turns: Sequence[tuple[str, str]], thinking: bool, now: datetime | None = None) -> str:
        if not self.has_template:
            # A base model continues a text. Its reply runs on from the message, and a blank line parts the turns.
            return "".join(text if role == "user" else f"{text}\n\n" for role, text in turns)
        clock = self._stopped_clock(now) if now else {}
        messages = [{"role": role, "content": text} for role, text in turns]
        try:
            return str(
                self.tokenizer.apply_chat_template(
                    messages, tokenize=False, add_generation_prompt=True, enable_thinking=thinking, **clock
                )
            )
        except TemplateError as error:
            raise UserError(f"The model's chat template refused this conversation: {error}") from None

    def _stopped_clock(self, now: datetime) -> dict[str, Any]:
        """Give a template whose calls of the clock look up this time. A template can be passed only plain data."""
        template = self.tokenizer.get_chat_template()
        times = {call[2]: now.strftime(call[2]) for call in _CLOCK_CALL.finditer(template)}
        return {"chat_template": _CLOCK_CALL.sub(r"stopped_clock[\1\2\1]", template), "stopped_clock": times}


class TextStream:
    """Decodes a reply token by token, holding back the bytes of a character until it is whole."""

    def __init__(self, chat: ChatFormat) -> None:
        self._chat = chat
        # Decoding starts a little before the new tokens, since a text's first token loses its leading space.
        self._ids: list[int] = []
        self._whole = 0
        self._shown = 0

    def add(self, token: int) -> str:
        self._ids.append(token)
        text = self._chat.decode(self._ids)
        complete = text.rstrip("\ufffd")
        new = complete[self._shown :]
        if new and complete == text:
            self._ids = self._ids[self._whole :]
            self._whole, self._shown = len(self._ids), len(self._chat.decode(self._ids))
        else:
            self._shown += len(new)
        return new
