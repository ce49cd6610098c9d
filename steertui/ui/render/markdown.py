"""Draw Markdown while keeping each character's place in the source, so that tokens keep their tint."""

import bisect
import os
from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import TYPE_CHECKING, TypeAlias

from rich.style import Style
from rich.text import Span, Text
from textual.strip import Strip

from steertui.sessions.markdown_html import line_starts
from steertui.ui.render.lines import strips, wrapped
from steertui.ui.render.palette import Palette

if TYPE_CHECKING:
    from markdown_it.tree import SyntaxTreeNode

Paint: TypeAlias = Sequence[Span]
"""Styles over stretches of the source, in order and without overlap."""

_INLINE_STYLES = {
    "strong": Style(bold=True),
    "em": Style(italic=True),
    "s": Style(strike=True),
    "link": Style(underline=True),
}


def clip(paint: Paint, start: int, end: int) -> tuple[Span, ...]:
    """Cut out the paint between two offsets, with its positions counted from `start`."""
    first = bisect.bisect_right(paint, start, key=lambda span: span.end)
    last = bisect.bisect_left(paint, end, key=lambda span: span.start)
    spans = paint[first:last]
    return tuple(Span(max(span.start, start) - start, min(span.end, end) - start, span.style) for span in spans)


class Markdown:
    """Draws a text that grows and shrinks at its end. Only its last blocks are parsed again."""

    def __init__(self) -> None:
        self._source = ""
        self._starts = [0]

    def draw(self, source: str, paint: Paint, width: int, palette: Palette) -> list[Strip]:
        if source != self._source:
            self._split(source)
        lines: list[Strip] = []
        for start, end in zip(self._starts, [*self._starts[1:], len(source)], strict=True):
            block = _block(source[start:end], clip(paint, start, end), width, palette)
            lines += [Strip([]), *block] if lines and block else block
        return lines

    def _split(self, source: str) -> None:
        """Find where each top-level block starts, from the first block that may have changed."""
        from steertui.sessions import markdown

        unchanged = self._source if source.startswith(self._source) else os.path.commonprefix([source, self._source])
        # New text can join the last block to the one before: "2" becomes the next item of a list.
        del self._starts[max(1, bisect.bisect_right(self._starts, len(unchanged)) - 1) :]
        start = self._starts[-1]
        offsets = line_starts(source[start:])
        tokens = markdown.blocks(source[start:])
        first_lines = [token.map[0] for token in tokens if token.level == 0 and token.map]
        self._starts += [start + offsets[line] for line in first_lines[1:]]
        self._source = source


@lru_cache(maxsize=4096)
def _block(source: str, paint: tuple[Span, ...], width: int, palette: Palette) -> list[Strip]:
    from markdown_it.tree import SyntaxTreeNode

    from steertui.sessions import markdown

    root = SyntaxTreeNode(markdown.parse(source))
    return strips(list(_Drawing(source, paint, palette).children(root, width)))


class _Drawing:
    """Draws one block. The parser gives no offsets for inline text, so each piece is found in the source, in order."""

    def __init__(self, source: str, paint: Paint, palette: Palette) -> None:
        self._source, self._paint, self._palette = source, paint, palette
        self._line_starts = line_starts(source)
        self._position = 0

    def children(self, node: "SyntaxTreeNode", width: int) -> Iterator[Text]:
        for child in node.children:
            if child.map:
                self._position = max(self._position, self._line_starts[child.map[0]])
            yield from self._node(child, width)

    def _node(self, node: "SyntaxTreeNode", width: int) -> Iterator[Text]:
        palette = self._palette
        if node.type == "inline":
            yield from wrapped(self._inline(node), width)
        elif node.type == "heading":
            heading = self._inline(node)
            heading.stylize_before(palette.accent + Style(bold=True))
            yield from wrapped(heading, width)
        elif node.type == "list_item":
            mark = f"{node.content or '•'} "
            for number, line in enumerate([*self.children(node, width - len(mark))] or [Text()]):
                yield Text.assemble((" " * len(mark) if number else mark, palette.muted), line)
        elif node.type == "blockquote":
            yield from (Text.assemble(("▎ ", palette.muted), line) for line in self.children(node, width - 2))
        elif node.type in ("fence", "code_block"):
            yield from (Text.assemble(("│ ", palette.faint), line) for line in wrapped(self._code(node), width - 2))
        elif node.type == "table":
            yield from self._table(node, width)
        elif node.type == "hr":
            yield Text.assemble(("─" * width, palette.faint))
        else:
            yield from self.children(node, width)

    def _inline(self, node: "SyntaxTreeNode") -> Text:
        if node.type == "softbreak":
            return Text("\n")
        text = Text().join(map(self._inline, node.children)) if node.children else self._painted(Text(node.content))
        if node.type == "code_inline":
            text.stylize_before(self._palette.accent)
        elif node.type in _INLINE_STYLES:
            text.stylize_before(_INLINE_STYLES[node.type])
        if node.type == "link":
            text.append(" ")
        return text

    def _code(self, node: "SyntaxTreeNode") -> Text:
        from rich.syntax import Syntax

        if node.type == "fence" and node.map:
            self._position = self._line_starts[node.map[0] + 1]
        code = node.content.removesuffix("\n")
        language = node.info.strip().partition(" ")[0] or "text"
        lexed = Syntax(code, language, theme=self._palette.code_theme, tab_size=0).highlight(code)
        # Only the letters' colours are kept. The background is the tint's.
        spans = [Span(start, end, Style(color=ink.color)) for start, end, ink in lexed.spans if isinstance(ink, Style)]
        text = Text(code, spans=[span for span in spans if span.end <= len(code)])
        return Text("\n").join(self._painted(line) for line in text.split(allow_blank=True))

    def _table(self, node: "SyntaxTreeNode", width: int) -> Iterator[Text]:
        rows = [[self._inline(cell) for cell in row.children] for part in node.children for row in part.children]
        widths = [max(1, *(cell.cell_len for cell in column)) for column in zip(*rows, strict=True)]
        while sum(widths) + 3 * (len(widths) - 1) > width and max(widths) > 2:
            widths[widths.index(max(widths))] -= 1
        for number, row in enumerate(rows):
            cells = [wrapped(cell, room) for cell, room in zip(row, widths, strict=True)]
            for line in range(max(map(len, cells))):
                parts = [cell[line] if line < len(cell) else Text() for cell in cells]
                for part, room in zip(parts, widths, strict=True):
                    part.truncate(room, pad=True)
                yield from wrapped(Text.assemble((" │ ", self._palette.faint)).join(parts), width)
            if number == 0:
                yield Text.assemble(("─┼─".join("─" * room for room in widths)[:width], self._palette.faint))

    def _painted(self, text: Text) -> Text:
        """Paint a piece of text as its place in the source is painted."""
        offset = self._source.find(text.plain, self._position)
        start = self._position if offset < 0 else offset  # The parser may change code's indentation.
        self._position = start + len(text)
        text.spans = [*text.spans, *clip(self._paint, start, self._position)]
        return text
