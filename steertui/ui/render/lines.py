"""From styled text to the wrapped lines that a pane shows."""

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
    return [_strip(it.plain, tuple(it.spans)) for it in map(Text.assemble, lines)]


@lru_cache(maxsize=2048)
def _strip(plain: str, spans: tuple[Span, ...]) -> Strip:
    """A growing paragraph is wrapped again for each frame, and all but its last lines come out the same."""
    return Strip(Text(plain, spans=list(spans)).render(_CONSOLE))


def joined(cells: Iterable[tuple[str, Style]]) -> Text:
    """One span for each run of a style, since drawing takes time by the span."""
    runs = itertools.groupby(cells, key=lambda cell: cell[1])
    return Text.assemble(*(("".join(sign for sign, _ in run), style) for style, run in runs))


def wrapped(text: Text, width: int) -> list[Text]:
    return list(text.wrap(_CONSOLE, max(1, width), overflow="fold", tab_size=4))


def paragraph(text: str | Text, width: int, style: Style | str = "") -> list[Strip]:
    return strips(wrapped(text if isinstance(text, Text) else Text(printable(text), style), width))


def said(who: str, text: str, width: int, palette: Palette) -> list[Strip]:
    """A message, with its speaker in the margin."""
    lines = wrapped(Text(printable(text), Style(bold=who == "you")), width - len(who) - 2)
    margins = [Text(f"{who}  ", palette.accent), *[Text(" " * (len(who) + 2))] * len(lines)]
    return strips([Text.assemble(margin, line) for margin, line in zip(margins, lines, strict=False)])
