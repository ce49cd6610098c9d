"""Wrap a GGUF file's tokenizer and chat template in the part of transformers' interface that `ChatFormat` uses."""

import json
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import lru_cache
from typing import Any, NoReturn

from jinja2 import Template, TemplateError
from jinja2.sandbox import ImmutableSandboxedEnvironment

from steertui.common.errors import explain
from steertui.model.backends.llama.messages import Vocabulary

# These tags mark a reply's text for training, and change nothing in a prompt.
_GENERATION_TAG = re.compile(r"(\{%[-+]?\s*)(end)?generation(?=\s*[-+]?%\})")


@dataclass(frozen=True)
class AddedToken:
    content: str
    special: bool = True


class GgufTokenizer:
    def __init__(self, vocabulary: Vocabulary, template: str | None, tokenize: Callable[[bytes, bool], list[int]]):
        self._pieces, self._tokenize = vocabulary.pieces, tokenize
        self.chat_template = template
        self.bos_token_id, self.eos_token_id = vocabulary.bos, vocabulary.eos
        self.added_tokens_decoder = {
            token: AddedToken(self._text(token)) for token in sorted(vocabulary.special) if self._pieces[token]
        }
        # SentencePiece puts a space before a text, which decoding takes away again.
        self._adds_space = self._pieces[self.encode("a", add_special_tokens=False)[0]].startswith(b" ")

    def __len__(self) -> int:
        return len(self._pieces)

    def encode(self, text: str, add_special_tokens: bool, verbose: bool = False) -> list[int]:
        return self._tokenize(text.encode(errors="replace"), add_special_tokens)

    def decode(self, ids: Sequence[int], skip_special_tokens: bool, clean_up_tokenization_spaces: bool = False) -> str:
        """Join the tokens' bytes. llama.cpp's own function would drop the spaces before punctuation."""
        skipped = self.added_tokens_decoder if skip_special_tokens else {}
        text = b"".join(self._pieces[token] for token in ids if token not in skipped).decode(errors="replace")
        return text.removeprefix(" ") if self._adds_space else text

    def convert_ids_to_tokens(self, ids: Sequence[int]) -> list[str]:
        """Spell each token with one Latin-1 character for each of its bytes."""
        return [self._pieces[token].decode("latin-1") for token in ids]

    def get_chat_template(self) -> str:
        return self.chat_template or ""

    def apply_chat_template(
        self, messages: object, tokenize: bool, chat_template: str | None = None, **variables: object
    ) -> str:
        ends = {"bos_token": self._text(self.bos_token_id), "eos_token": self._text(self.eos_token_id)}
        context = {"messages": messages, "tools": None, "documents": None} | ends | variables
        try:
            return _compiled(chat_template or self.get_chat_template()).render(context)
        except TemplateError:
            raise
        except Exception as error:  # A template is a stranger's program, and can fail as any program can.
            raise TemplateError(explain(error)) from None

    def _text(self, token: int | None) -> str:
        return "" if token is None else self._pieces[token].decode(errors="replace")


@lru_cache(maxsize=8)
def _compiled(template: str) -> Template:
    """Compile a template in a sandbox, with the options and functions that transformers gives to chat templates."""
    sandbox = ImmutableSandboxedEnvironment(
        trim_blocks=True, lstrip_blocks=True, extensions=["jinja2.ext.loopcontrols"]
    )
    sandbox.filters["tojson"] = _to_json
    sandbox.globals |= {"raise_exception": _refuse, "strftime_now": lambda pattern: datetime.now().strftime(pattern)}
    return sandbox.from_string(_GENERATION_TAG.sub(lambda tag: tag[1] + ("endif" if tag[2] else "if true"), template))


def _to_json(value: object, ensure_ascii: bool = False, **options: Any) -> str:
    """Jinja's own filter escapes for HTML and sorts the keys, and no model was trained on that."""
    return json.dumps(value, ensure_ascii=ensure_ascii, **options)


def _refuse(message: str) -> NoReturn:
    raise TemplateError(message)
