"""Draw one lane of one reply: its tinted text, its strength strip, and how it ended."""

import itertools
import math
from collections.abc import Iterator

from rich.style import Style
from rich.text import Span, Text
from textual.strip import Strip

from steertui.common.text import printable, signed
from steertui.engine.lanes import STEERED
from steertui.engine.transcript import Reply, describe
from steertui.sessions import tint
from steertui.ui.render.lines import joined, paragraph, strips, wrapped
from steertui.ui.render.markdown import Markdown, clip
from steertui.ui.render.palette import Palette
from steertui.ui.render.view import View

CURSOR = Style(reverse=True, bold=True, meta={"cursor": True})

_DIVERGENCE = "#e5569c"
_RISING, _HANGING = "▂▃▄▅▆▇█", "⠉⠛⠿⣿"


class LaneDrawing:
    def __init__(self, reply: Reply, lane: int) -> None:
        self._reply = reply
        self._lane = lane
        self._markdown = Markdown()
        self._key: object = None
        self._lines: list[Strip] = []

    def draw(self, view: View, width: int) -> list[Strip]:
        reply, lane, palette = self._reply, self._lane, view.palette
        current = reply is view.reply
        count = min(len(reply.ids[lane]), view.count if current else len(reply.tokens))
        ended = count == len(reply.ids[lane]) and bool(reply.endings[lane] or not (current and view.running))
        cursor = view.cursor if current and lane == STEERED else None
        by_divergence = view.tint == "divergence" and lane == STEERED and not reply.started.sweep
        key = (count, ended, reply.endings[lane], cursor, by_divergence, width, palette)
        if key != self._key:
            self._key, self._lines = key, self._text(count, cursor, by_divergence, width, palette)
            if lane == STEERED and not reply.started.sweep:
                self._lines += self._strips(count, by_divergence, width, palette)
            if ended and (note := describe(reply.endings[lane])):
                self._lines += paragraph(f"■ {note}", width, palette.muted)
            elif not ended and not self._lines:
                self._lines = paragraph("…", width, palette.muted)
        return self._lines

    def _text(self, count: int, cursor: int | None, by_divergence: bool, width: int, palette: Palette) -> list[Strip]:
        reply, texts = self._reply, self._reply.texts[self._lane][:count]
        offsets = [0, *itertools.accumulate(map(len, texts))]
        paint = [
            Span(offsets[start], offsets[end], it) for start, end, it in self._tints(count, by_divergence, palette)
        ]
        if cursor is not None and cursor < count:
            start, end = offsets[cursor : cursor + 2]
            after = (span.move(end) for span in clip(paint, end, offsets[-1]))
            paint = [*clip(paint, 0, start), Span(start, end, CURSOR), *after]
        source = printable("".join(texts))
        # The tokens before a branch were the steered lane's, so a side lane mustn't seem to have written them.
        own = 0 if self._lane == STEERED else offsets[min(count, reply.first)]
        thinking, answer = (slice(max(own, it.start), max(own, it.stop)) for it in reply.parts(source))
        lines = paragraph(f"‹ after the chat's first {reply.first} tokens ›", width, palette.muted) if own else []
        if source[thinking].strip():
            start = thinking.stop - len(source[thinking].lstrip())
            thought = Text(source[start : thinking.stop].rstrip(), palette.muted + Style(italic=True))
            thought.spans = list(clip(paint, start, start + len(thought)))
            quoted = strips([Text.assemble(("┊ ", palette.faint), it) for it in wrapped(thought, width - 2)])
            lines += [*paragraph("thinking", width, palette.muted), *quoted, Strip([])]
        return lines + self._markdown.draw(source[answer], clip(paint, answer.start, answer.stop), width, palette)

    def _tints(self, count: int, by_divergence: bool, palette: Palette) -> Iterator[tuple[int, int, Style]]:
        if by_divergence:
            washes = [palette.wash(_DIVERGENCE, 0.08 * level) for level in range(len(_RISING) + 1)]
            for index in range(count):
                if level := _level(self._divergence(index), len(_RISING)):
                    yield index, index + 1, washes[level]
            return
        for start, end in tint.runs(self._reply, self._lane, count):
            if found := tint.tint(self._reply, self._lane, start):
                yield start, end, palette.wash(*found)

    def _divergence(self, index: int) -> float:
        """From 0 to 1, on a square-root scale on which 4 nats is full."""
        reading = self._reply.reading(index)
        return math.sqrt(reading.divergence) / 2 if reading and reading.divergence > 0.005 else 0.0

    def _strips(self, count: int, by_divergence: bool, width: int, palette: Palette) -> list[Strip]:
        reply = self._reply
        if by_divergence and count:
            heights = [self._divergence(index) for index in range(count)]
            return strips([_strip(heights, "divergence", palette.ink(_DIVERGENCE), width, palette)])
        runs = [(start, end, reply.active_at(start)) for start, end in tint.runs(reply, STEERED, count)]
        lines = []
        for name in dict.fromkeys(name for _, _, active in runs for name in active):
            heights = []
            for start, end, active in runs:
                setting = active.get(name)
                far = tint.reach(reply.state_at(start).directions[name], setting) if setting else 0.0
                heights += [-far if setting and (setting.value < 0 or setting.mode == "ablate") else far] * (
                    end - start
                )
            used = [active[name] for _, _, active in runs if name in active]
            values = [0.0, *(it.value for it in used if it.mode != "ablate")]
            modes = sorted({it.mode for it in used} - {"add"})
            label = " ".join([name, *modes, *(signed(it) for it in (min(values), max(values)) if it)])
            lines.append(_strip(heights, label, palette.ink(tint.colour(name)), width, palette))
        return strips(lines)


def _level(height: float, levels: int) -> int:
    return min(levels, math.ceil(abs(height) * levels))


def _strip(heights: list[float], label: str, ink: Style, width: int, palette: Palette) -> Text:
    """A cell for each token, or for each few if they don't fit. Negative pushes hang from the top."""
    label = printable(label)
    per_cell = math.ceil(len(heights) / max(4, width - len(label) - 1))
    cells = []
    for start in range(0, len(heights), per_cell):
        height = max(heights[start : start + per_cell], key=abs)
        signs = _RISING if height > 0 else _HANGING
        cells.append((signs[_level(height, len(signs)) - 1], ink) if height else ("▁", palette.faint))
    return joined(cells).append(f" {label}", palette.muted)
