"""Draw one lane of one reply: its tinted text, its strength strip, and how it ended."""

import itertools
import math
from collections.abc import Iterable, Iterator
from functools import cache, partial

from rich.style import Style
from rich.text import Span, Text
from textual.strip import Strip

from steertui.common.text import counted, printable
from steertui.engine.lanes import STEERED
from steertui.engine.record.transcript import Reply, describe
from steertui.sessions import pushed, tint
from steertui.steering.state import Setting
from steertui.ui.render.lines import joined, paragraph, strips, wrapped
from steertui.ui.render.markdown import Markdown, clip
from steertui.ui.render.palette import Palette
from steertui.ui.render.view import View

CURSOR = Style(reverse=True, bold=True, meta={"cursor": True})

_DIVERGENCE_COLOUR = "#e5569c"
_RISING, _HANGING = "▂▃▄▅▆▇█", "⠉⠛⠿⣿"


class LaneDrawing:
    """The lines of one lane, which are drawn again only when something that they show has changed."""

    def __init__(self, reply: Reply, lane: int) -> None:
        self._reply = reply
        self._lane = lane
        self._markdown = Markdown()
        self._cache_key: object = None
        self._lines: list[Strip] = []
        # A token's push never changes, so each is looked up once.
        self._tint_at = cache(partial(tint.tint, reply, lane))
        self._pushes_at = cache(partial(_pushes_at, reply))

    def draw(self, view: View, width: int) -> list[Strip]:
        reply, lane, palette = self._reply, self._lane, view.palette
        in_view = reply is view.reply
        count = min(len(reply.ids[lane]), view.count if in_view else len(reply.tokens))
        ended = count == len(reply.ids[lane]) and bool(reply.endings[lane] or not (in_view and view.running))
        cursor = view.cursor if in_view and lane == STEERED else None
        by_divergence = view.tint == "divergence" and lane == STEERED and not reply.started.sweep
        key = (count, ended, reply.endings[lane], cursor, by_divergence, width, palette)
        if key != self._cache_key:
            self._cache_key, self._lines = key, self._text(count, cursor, by_divergence, width, palette)
            if lane == STEERED and not reply.started.sweep:
                self._lines += self._strength_strips(count, by_divergence, width, palette)
            if ended and (ending := describe(reply.endings[lane])):
                self._lines += paragraph(f"■ {ending}", width, palette.muted)
            elif not ended and not self._lines:
                self._lines = paragraph("…", width, palette.muted)
        return self._lines

    def _text(self, count: int, cursor: int | None, by_divergence: bool, width: int, palette: Palette) -> list[Strip]:
        reply, texts = self._reply, self._reply.texts[self._lane][:count]
        offsets = [0, *itertools.accumulate(map(len, texts))]
        tints = self._tints(count, by_divergence, palette)
        paint = [Span(offsets[start], offsets[end], style) for start, end, style in tints]
        if cursor is not None and cursor < count:
            start, end = offsets[cursor : cursor + 2]
            after = (span.move(end) for span in clip(paint, end, offsets[-1]))
            paint = [*clip(paint, 0, start), Span(start, end, CURSOR), *after]
        source = printable("".join(texts))
        # The tokens before a branch were the steered lane's, so a side lane mustn't seem to have generated them.
        skip = 0 if self._lane == STEERED else offsets[min(count, reply.first)]
        growing = count < len(reply.ids[self._lane]) or not reply.endings[self._lane]
        parts = reply.parts(source, self._lane, growing)
        thinking, answer = (slice(max(skip, part.start), max(skip, part.stop)) for part in parts)
        shared = f"‹ starts with {counted(reply.first, 'token')} of the steered reply, then: ›"
        lines = paragraph(shared, width, palette.muted) if skip else []
        if source[thinking].strip():
            start = thinking.stop - len(source[thinking].lstrip())
            thought = Text(source[start : thinking.stop].rstrip(), palette.muted + Style(italic=True))
            thought.spans = list(clip(paint, start, start + len(thought)))
            quoted = strips([Text.assemble(("┊ ", palette.faint), line) for line in wrapped(thought, width - 2)])
            lines += [*paragraph("thinking", width, palette.muted), *quoted, Strip([])]
        return lines + self._markdown.draw(source[answer], clip(paint, answer.start, answer.stop), width, palette)

    def _tints(self, count: int, by_divergence: bool, palette: Palette) -> Iterator[tuple[int, int, Style]]:
        if by_divergence:
            washes = [palette.wash(_DIVERGENCE_COLOUR, 0.08 * level) for level in range(len(_RISING) + 1)]
            for index in range(count):
                if level := _level(self._divergence(index), len(_RISING)):
                    yield index, index + 1, washes[level]
            return
        for shade, same in itertools.groupby(
            tint.runs(self._reply, self._lane, count), lambda run: self._tint_at(run[0])
        ):
            if shade:
                runs = list(same)
                yield runs[0][0], runs[-1][1], palette.wash(*shade)

    def _divergence(self, index: int) -> float:
        """Put a token's divergence on a square-root scale, on which 4 nats is 1."""
        reading = self._reply.reading(index)
        return math.sqrt(reading.divergence) / 2 if reading and reading.divergence > 0.005 else 0.0

    def _strength_strips(self, count: int, by_divergence: bool, width: int, palette: Palette) -> list[Strip]:
        reply = self._reply
        if by_divergence and count:
            divergences = [self._divergence(index) for index in range(count)]
            bars = _bars(divergences, width - len("divergence "), palette.ink(_DIVERGENCE_COLOUR), palette)
            return strips([Text.assemble(("divergence ", palette.muted), bars)])
        heights: dict[str, list[float]] = {}
        for start, end in tint.runs(reply, STEERED, count):
            for name, height in self._pushes_at(start).items():
                if name not in heights:
                    heights[name] = [0.0] * count
                heights[name][start:end] = [height] * (end - start)
        settings = pushed.settings_in_turn(reply, count)
        labels = {name: printable(f"{name} {_extremes(settings[name])}") for name in heights}
        # All strips get the same room, so that a token is in the same column in each. Long labels go underneath.
        longest = max(map(len, labels.values()), default=0)
        beside = longest < 0.6 * width
        room, lines = width - len("push ") - (1 + longest if beside else 0), []
        for name, label in labels.items():
            bars = _bars(heights[name], room, palette.ink(tint.colour(name)), palette)
            lines += strips([Text.assemble(("push ", palette.muted), bars, (f" {label}" * beside, palette.muted))])
            lines += [] if beside else paragraph(label, width, palette.muted)
        return lines


def _pushes_at(reply: Reply, index: int) -> dict[str, float]:
    """Work out the height of the bar of each fader that pushed a token."""
    return {
        name: tint.reach_at(reply, index, name, setting) * (-1 if _pushes_away(setting) else 1)
        for name, setting in reply.active_at(index).items()
    }


def _pushes_away(setting: Setting) -> bool:
    return setting.value < 0 or not setting.definition.takes_strength


def _extremes(settings: Iterable[Setting | None]) -> str:
    """Name a fader's strongest setting in each mode and on each side of 0, as `--set` takes it."""
    by_size = sorted(filter(None, settings), key=lambda setting: abs(setting.value))
    strongest = {(not _pushes_away(setting), setting.mode): setting for setting in by_size}
    return ", ".join(str(strongest[key]) for key in sorted(strongest))


def _level(height: float, levels: int) -> int:
    return min(levels, math.ceil(abs(height) * levels))


def _bars(heights: list[float], room: int, ink: Style, palette: Palette) -> Text:
    """Draw a bar for each token, or for each few tokens if they don't fit. Negative pushes hang from the top."""
    per_cell = math.ceil(len(heights) / max(4, room))
    cells = []
    for start in range(0, len(heights), per_cell):
        height = max(heights[start : start + per_cell], key=abs)
        glyphs = _RISING if height > 0 else _HANGING
        cells.append((glyphs[_level(height, len(glyphs)) - 1], ink) if height else ("▁", palette.faint))
    return joined(cells)
