"""Turn a reply's Markdown into HTML in which each token keeps its tint.

All of the reply's own characters are escaped. The HTML has no image and no link that can be followed: a link's address
is shown as text.
"""

import bisect
import itertools
import re
from collections.abc import Iterator, Sequence
from html import escape
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from steertui.common.text import printable

if TYPE_CHECKING:
    from markdown_it.token import Token

STYLESHEET = Path(__file__).with_name("markdown.css")
"""The styles of this HTML, inside an element of the class `markdown`."""


class Span(NamedTuple):
    """A stretch of a text, and the attributes of the `<span>` to put around it. Those are the caller's own HTML."""

    start: int
    end: int
    attributes: str


def line_starts(source: str) -> list[int]:
    return [0, *itertools.accumulate(len(line) + 1 for line in source.split("\n"))]


def plain(text: str, spans: Sequence[Span], start: int) -> str:
    """Escape a piece of text that begins at `start`, and wrap what `spans` cover. They are in order, and apart."""
    text, end = printable(text), start + len(text)
    first = bisect.bisect_right(spans, start, key=lambda span: span.end)
    last = bisect.bisect_left(spans, end, key=lambda span: span.start)
    pieces, done = [], 0
    for span in spans[first:last] if text else ():
        left, right = max(0, span.start - start), span.end - start
        pieces += [escape(text[done:left]), f"<span{span.attributes}>{escape(text[left:right])}</span>"]
        done = right
    return "".join(pieces) + escape(text[done:])


def render(text: str, spans: Sequence[Span] = (), part: slice = slice(0, None)) -> str:
    """Render the Markdown in one part of a text. The spans count from the start of the whole text."""
    return "".join(html for _, html in _blocks(text[part], spans, part.start))


class GrowingMarkdown:
    """Renders a text that grows at its end. Only the last two blocks are parsed again, since new text can join the
    last to the one before it: a "2" becomes the next item of a list."""

    def __init__(self) -> None:
        self._length = 0
        self._settled_blocks = 0
        self._settled_length = 0

    def update(self, text: str, spans: Sequence[Span] = (), start: int = 0) -> tuple[int, list[str]] | None:
        """Count the blocks that stay as they were, and render those after them. None means that nothing was added."""
        if len(text) == self._length:
            return None
        self._length, kept = len(text), self._settled_blocks
        blocks = list(_blocks(text[self._settled_length :], spans, start + self._settled_length))
        if len(blocks) > 2:
            self._settled_blocks += len(blocks) - 2
            self._settled_length += blocks[-2][0]
        return kept, [html for _, html in blocks]


def _blocks(source: str, spans: Sequence[Span], start: int) -> Iterator[tuple[int, str]]:
    """Yield each top-level block's offset in the source, and its HTML, which is one element."""
    from steertui.sessions import markdown

    source = printable(source)
    writer, block = _Writer(source, spans, start), list["Token"]()
    for token in markdown.parse(source):
        block.append(token)
        if token.level == 0 and token.nesting <= 0:
            assert block[0].map
            yield writer.line_starts[block[0].map[0]], writer.html(block)
            block = []


class _Writer:
    """Writes the parser's tokens. They carry no offsets, so each piece of text is found in the source, in order."""

    def __init__(self, source: str, spans: Sequence[Span], start: int) -> None:
        self._source, self._spans, self._start = source, spans, start
        self.line_starts = line_starts(source)
        self._position = 0

    def html(self, tokens: Sequence["Token"]) -> str:
        return "".join(map(self._token, tokens))

    def _token(self, token: "Token") -> str:
        if token.map:
            line = token.map[0] + (token.type == "fence")
            self._position = max(self._position, self.line_starts[line])
        match token.type:
            case "inline":
                return self.html(token.children or ())
            case "text":
                return self._text(token.content)
            case "softbreak":
                return "\n"
            case "code_inline":
                return f"<code>{self._text(token.content)}</code>"
            case "fence" | "code_block":
                return "<pre><code>" + self._text(token.content.removesuffix("\n")) + "</code></pre>"
            case "paragraph_open":
                return '<div class="text">'
            case "paragraph_close":
                return "</div>"
            case "heading_open" | "heading_close":  # They rank below the page's own headings.
                return f"<{'/' if token.nesting < 0 else ''}h{min(6, int(token.tag[1]) + 3)}>"
            case "link_close":
                return "</u> "
            case "list_item_open" if token.content:  # A browser would number the items anew.
                return f'<li class="marked"><div>{self._text(token.content)}</div>'
            case "list_item_open":
                self._find(token.markup)  # Its mark must not be taken for its text.
        return f"</{token.tag}>" if token.nesting < 0 else f"<{token.tag}>"

    def _text(self, text: str) -> str:
        if self._source.find(text, self._position) >= 0:
            return plain(text, self._spans, self._start + self._find(text))
        # In code the parser changes indentation.
        words = re.findall(r"(\s*)(\S+|\Z)", text)
        return "".join(plain(gap + word, self._spans, self._start + self._find(word) - len(gap)) for gap, word in words)

    def _find(self, text: str) -> int:
        """Find the offset of the next place that has this text, and move past it. If there is none, stay."""
        offset = self._source.find(text, self._position)
        if offset < 0:
            return self._position
        self._position = offset + len(text)
        return offset
