"""Tell a pair's question from its two answers, where a file has put the question into both sides."""

import os
import re
from collections.abc import Sequence

# This matches a label that announces the answer, at the end of what two sides share.
_ANSWER_CUE = re.compile(r"(?:^|\s)(?:Answer|Response|Reply|Assistant|A)\s*:\s*", re.IGNORECASE)
_CHOICE = re.compile(r"\(?[A-H]\)?\.?|(?i:yes|no|true|false)\.?")
_SENTENCE_END = re.compile(r"[.?!:](?=\s)|[。？！\n]")
_COMMAND = re.compile(
    r"(please|answer|build|compose|construct|create|describe|design|develop|draft|draw|explain|generate|give|help"
    r"|implement|list|make|plot|provide|recommend|reply|rewrite|show|suggest|summari[sz]e|tell|translate|use|write) ",
    re.IGNORECASE,
)
_TEMPLATE_MARK = re.compile(
    r"<\|\w+\|>|### (?:Response|Assistant):|\[/?INST\]|<start_of_turn>|^\[\s*\{\s*['\"](?:role|content|from)['\"]"
)


def is_request(text: str) -> bool:
    """Tell whether a text reads as something that a user would send: a question, or an English command."""
    return text.endswith(("?", "？")) or bool(_COMMAND.match(text))


def template_mark(text: str) -> str:
    """Find the marker which shows that a text is a whole chat already, or "" if it has none."""
    match = _TEMPLATE_MARK.search(text)
    return match[0] if match else ""


def split_question(positive: str, negative: str) -> tuple[str, str, str] | None:
    """Separate the question and the two answers, if the two texts begin with the same sentence or line.

    The question ends before a choice such as (A) or Yes, or else after a label such as `Answer:`, or else with the last
    sentence that they share.
    """
    shared = os.path.commonprefix([positive, negative])
    cues = [match.end() for match in _ANSWER_CUE.finditer(shared) if match.start()]
    breaks = [match.end() for match in _SENTENCE_END.finditer(shared)]
    if breaks and all(_CHOICE.fullmatch(side[breaks[-1] :].strip()) for side in (positive, negative)):
        cut = breaks[-1]
    elif cues or breaks:
        cut = (cues or breaks)[-1]
    else:
        return None
    question, first, second = shared[:cut].strip(), positive[cut:].strip(), negative[cut:].strip()
    return (question, first, second) if question and first and second else None


def without_prompts(pairs: Sequence[tuple[str, str, str]]) -> list[tuple[str, str]]:
    """Take the replies of each (prompt, positive, negative), less the prompt if most pairs repeat it on both sides."""
    originals = [(positive, negative) for _, positive, negative in pairs]
    stripped = [(_reply_in(prompt, positive), _reply_in(prompt, negative)) for prompt, positive, negative in pairs]
    if 2 * sum(map(all, stripped)) <= len(pairs):  # A reply may well echo a short prompt such as "Hello".
        return originals
    return [replies if all(replies) else original for replies, original in zip(stripped, originals, strict=True)]


def _reply_in(prompt: str, side: str) -> str:
    """Take what follows the prompt in a side that begins with it, perhaps after a label such as `Q:`, or else ""."""
    words, rest = prompt.split(), side
    if not side.startswith(words[0]):
        rest = re.sub(r"^\w+:\s*", "", side)
    for word in words:
        if not (rest := rest.lstrip()).startswith(word):
            return ""
        rest = rest[len(word) :]
    if prompt[-1].isalnum() and rest[:1].isalnum():
        return ""
    rest = rest.strip()
    cue = _ANSWER_CUE.match(rest)
    return rest[cue.end() :] if cue else rest
