"""Tell a reply's thinking from its answer, by the markers that each family of models writes."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Literal, TypeAlias

Markers: TypeAlias = Literal["think", "granite", "granite3.2", "gemma", "harmony", "mistral", "cohere", "seed"]
Parts: TypeAlias = tuple[slice, slice]
"""Where the thinking and the answer lie in a text."""


@dataclass(frozen=True)
class _Tags:
    """Each field lists the spellings of one marker."""

    thinking_start: tuple[str, ...]
    thinking_end: tuple[str, ...]
    answer_start: tuple[str, ...] = ()
    answer_end: tuple[str, ...] = ()


_GRANITE_RESPONSE = ("Here is my response:", "Here's my response:")
_TAGS: dict[Markers, _Tags] = {
    "think": _Tags(("<think>",), ("</think>",)),
    "granite": _Tags(("<think>",), ("</think>",), ("<response>",), ("</response>",)),
    "granite3.2": _Tags(
        ("Here is my thought process:", "Here's my thought process:"), _GRANITE_RESPONSE, _GRANITE_RESPONSE
    ),
    "gemma": _Tags(("<|channel>thought",), ("<channel|>",)),
    "mistral": _Tags(("[THINK]",), ("[/THINK]",)),
    "cohere": _Tags(
        ("<|START_THINKING|>",),
        ("<|END_THINKING|>",),
        ("<|START_RESPONSE|>", "<|START_TEXT|>"),
        ("<|END_RESPONSE|>", "<|END_TEXT|>"),
    ),
    "seed": _Tags(("<seed:think>",), ("</seed:think>",)),
}

# In harmony, which is gpt-oss's format, a reply is a series of messages. The one in the final channel is the answer.
HARMONY_ANSWER = "<|channel|>final<|message|>"
HARMONY_REPLY_ENDS = ("<|return|>", "<|call|>")
_HARMONY_BODY = re.compile(r"(?P<body>.*?)(?=<\|(?:end|start|channel)\|>|\Z)", re.DOTALL)
_HARMONY_HEADER = r"(?P<channel>[^<]{0,60})(?:<\|constrain\|>[^<]{0,60})?<\|message\|>"
# A strong push can derail a header. What runs on for too long to be one counts as thinking, so that it is still shown.
_HARMONY_MESSAGE = re.compile(rf"<\|channel\|>(?:{_HARMONY_HEADER}|(?=[^<]{{61}})){_HARMONY_BODY.pattern}", re.DOTALL)

_SIGNS: dict[Markers, str] = {
    "harmony": HARMONY_ANSWER,
    "gemma": "<channel|>",
    "granite": "<response></response>",
    "granite3.2": "Here is my thought process:",
    "mistral": "[THINK]",
    "cohere": "<|START_THINKING|>",
    "seed": "<seed:think>",
    "think": "think>",  # A template may have either tag alone.
}
_TOKENS: dict[Markers, tuple[str, ...]] = {
    "harmony": ("<|start|>", "<|channel|>", "<|constrain|>", "<|message|>", "<|end|>"),
    "gemma": ("<|channel>", "<channel|>"),
}


def markers_of(template: str, added_tokens: Collection[str], thinking: bool) -> Markers:
    """Recognise a model's markers from its chat template, or else from the tokens that were added to its vocabulary."""
    found = (name for source in (template, added_tokens) for name, sign in _SIGNS.items() if sign in source)
    markers: Markers = next(found, "think")
    # Granite's markers are ordinary text, which means nothing special unless the prompt has asked for it.
    return "think" if markers in ("granite", "granite3.2") and not thinking else markers


def marker_tokens(markers: Markers) -> tuple[str, ...]:
    """List the tokens that a reply's text must keep, even if the tokenizer counts them as special."""
    return _TOKENS.get(markers) or thinking_tags(markers)


def thinking_tags(markers: Markers) -> tuple[str, str]:
    """Return the marker that opens the thinking, and the one that closes it."""
    if markers == "harmony":
        return "<|channel|>analysis", HARMONY_ANSWER
    return _TAGS[markers].thinking_start[0], _TAGS[markers].thinking_end[0]


def ends_in_thinking(prompt: str, markers: Markers) -> bool:
    return markers in _TAGS and prompt.rstrip().endswith(_TAGS[markers].thinking_start)


def parts(text: str, markers: Markers, starts_thinking: bool, unfinished: bool) -> Parts:
    """Find the thinking and the answer in a lane's text.

    Of an `unfinished` text, an end that may yet become a marker is left out. So as a text grows, its parts only grow.
    """
    if markers == "harmony":
        return _harmony_parts(text)
    tags, nothing = _TAGS[markers], slice(len(text), len(text))
    opened = _after_marker(text, 0, tags.thinking_start)
    if opened is None and unfinished and _may_become(text, tags.thinking_start):
        return nothing, nothing
    if opened is None and not starts_thinking:
        return slice(0, 0), _answer(text, 0, tags, unfinished)
    start = opened or 0
    closings = [(at, at + len(marker)) for marker in tags.thinking_end if (at := text.find(marker, start)) >= 0]
    if not closings:
        held = _half_written(text[start:], tags.thinking_end) if unfinished else 0
        return slice(start, len(text) - held), nothing
    end, closed = min(closings)
    return slice(start, end), _answer(text, _after_spaces(text, closed), tags, unfinished)


def _answer(text: str, start: int, tags: _Tags, unfinished: bool) -> slice:
    """Find the answer in the text from `start` on, without any markers around it."""
    opened = _after_marker(text, start, tags.answer_start)
    if opened is None:
        held = unfinished and _may_become(text[start:], tags.answer_start)
        return slice(len(text) if held else start, len(text))
    start, end = _after_spaces(text, opened), len(text)
    # Only a marker at the very end closes the answer, so that one which quotes the marker loses nothing.
    if closing := next((marker for marker in tags.answer_end if text[start:].rstrip().endswith(marker)), None):
        end = text.rindex(closing)
    elif unfinished:
        end -= _half_written(text[start:], tags.answer_end)
    return slice(start, end)


def _harmony_parts(text: str) -> Parts:
    if not text.lstrip().startswith("<|channel|>"):  # The prompt has opened the final channel.
        body = _HARMONY_BODY.match(text)
        return slice(0, 0), slice(0, body.end() if body and text.strip() else 0)
    thinking = slice(0, 0)
    for message in _HARMONY_MESSAGE.finditer(text):
        if (message["channel"] or "").startswith("final"):
            return thinking, slice(*message.span("body"))
        thinking = slice(thinking.start or message.start("body"), message.end("body"))
    return thinking, slice(len(text), len(text))


def _after_spaces(text: str, start: int) -> int:
    return len(text) - len(text[start:].lstrip())


def _after_marker(text: str, start: int, spellings: Sequence[str]) -> int | None:
    """If the marker is the first thing in the text from `start` on, return the place where it ends."""
    start = _after_spaces(text, start)
    return next((start + len(marker) for marker in spellings if text.startswith(marker, start)), None)


def _may_become(text: str, spellings: Sequence[str]) -> bool:
    return any(marker.startswith(text.lstrip()) for marker in spellings)


def _half_written(text: str, spellings: Sequence[str]) -> int:
    """Count the characters at the end of a text that are the beginning of a marker."""
    lengths = (length for marker in spellings for length in range(1, len(marker)) if text.endswith(marker[:length]))
    return max(lengths, default=0)
