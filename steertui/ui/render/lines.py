"""Turn styled text into the wrapped lines that a pane shows."""

import io
import itertools
from collections.abc import Iterable, Sequence
from functools import lru_cache

from rich.console import Console
from rich.style import Style
from rich.text import Span, Text
from textual.strip import Strip

from steertui.common.text import printable
from steertui.ui.render.palette import Palette

_CONSOLE = Console(file=io.StringIO())


def strips(lines: Sequence[Text]) -> list[Strip]:
    return [_strip(line.plain, tuple(line.spans)) for line in map(Text.assemble, lines)]


@lru_cache(maxsize=2048)
def _strip(plain: str, spans: tuple[Span, ...]) -> Strip:
    """Render a line. The cache pays because a growing paragraph is wrapped for each frame, and only its end changes."""
    return Strip(Text(plain, spans=list(spans)).render(_CONSOLE))


def joined(cells: Iterable[tuple[str, Style]]) -> Text:
    """Join cells with one span for each run of a style, since the time to draw grows with the number of spans."""
    runs = itertools.groupby(cells, key=lambda cell: cell[1])
    return Text.assemble(*(("".join(glyph for glyph, _ in run), style) for style, run in runs))


def wrapped(text: Text, width: int) -> list[Text]:
    return list(text.wrap(_CONSOLE, max(1, width), overflow="fold", tab_size=4))


def paragraph(text: str | Text, width: int, style: Style | str = "") -> list[Strip]:
    return strips(wrapped(text if isinstance(text, Text) else Text(printable(text), style), width))


def message_lines(speaker: str, text: str, width: int, palette: Palette) -> list[Strip]:
    """Draw a message, with its speaker in the margin."""
    lines = wrapped(Text(printable(text), Style(bold=speaker == "you")), width - len(speaker) - 2)
    margins = [Text(f"{speaker}  ", palette.accent), *[Text(" " * (len(speaker) + 2))] * len(lines)]
    return strips([Text.assemble(margin, line) for margin, line in zip(margins, lines, strict=False)])
