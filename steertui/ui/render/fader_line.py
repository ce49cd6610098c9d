"""Draw one fader: its track, strength, meter, layer and status."""

from dataclasses import dataclass
from functools import lru_cache

from rich.style import Style
from rich.text import Text
from textual.strip import Strip

from steertui.common.text import one_line, signed
from steertui.runtime.fader_status import RECOMMENDED_MARK, FaderStatus
from steertui.sessions import tint
from steertui.steering import fader_steps
from steertui.steering.direction import Direction
from steertui.steering.fader import OVERHANG, Fader
from steertui.steering.state import Setting, best_setting
from steertui.ui.render.lines import joined, strips
from steertui.ui.render.palette import Palette

UNFLUENT_MARK = "~"
_NAME_WIDTH, _VALUE_WIDTH, _STATUS_WIDTH = 11, 11, 15
_NEITHER = 0.1
"""Text that lies closer than this many class gaps to the midpoint is on neither side."""
_FAR_OFF = 1.3
"""Text that lies farther than this is like neither pole's examples, as a poem is like neither of two libraries."""


@dataclass(frozen=True)
class Columns:
    """The widths of the parts of a fader's line, in cells. A part of width 0 is left out."""

    half: int
    """The cells on each side of the track's centre."""
    pole: int
    number: int
    """The meter names a pole, and with room it adds its number."""
    layer: int

    @property
    def track_start(self) -> int:
        return 1 + _NAME_WIDTH + self.pole + 1

    @property
    def value_end(self) -> int:
        return self.track_start + 2 * self.half + 2 + self.pole + _VALUE_WIDTH

    @classmethod
    def fitting(cls, width: int) -> "Columns":
        pole, number, layer = (10, 5, 10) if width >= 110 else (7, 5 if width >= 88 else 0, 0)
        rest = cls(0, pole, number, layer).value_end + 2 + pole + number + 2 + layer + _STATUS_WIDTH
        return cls(max(3, min(30, (width - rest) // 2)), pole, number, layer)

    def strength_at(self, x: int, fader: Fader) -> float:
        """Find the strength that a click or a drag at column `x` sets, rounded to half a fine step."""
        cell = x - self.track_start - self.half
        end = fader.end(cell)
        value = max(-1.0, min(1.0, cell / self.half)) * end * OVERHANG
        step = fader_steps.fine_step(end) / 2
        return round(round(value / step) * step, 4) or 0.0


@lru_cache(maxsize=512)
def fader_line(
    name: str, fader: Fader, status: FaderStatus, along: float | None, selected: bool, width: int, palette: Palette
) -> Strip:
    direction, setting = fader.direction, fader.setting
    columns, ink = Columns.fitting(width), palette.ink(tint.colour(name))
    low, high = direction.poles if direction and direction.poles else ("", "")
    value_style = Style(bold=True) if setting.active else palette.muted + Style(strike=not setting.on)
    row = Text.assemble(
        ("▸" if selected else " ", palette.accent),
        _column(name, _NAME_WIDTH, ink + Style(bold=selected)),
        _column(low, columns.pole, palette.muted, right=True),
        " ",
        _track(fader, columns.half, ink if setting.on else palette.muted, palette),
        " ",
        _column(high, columns.pole, palette.muted),
        _column(strength_in_words(setting), _VALUE_WIDTH, value_style, right=True),
        "  ",
        _meter(along, low, high, columns, ink, palette),
        "  ",
        _column(_layers(direction), columns.layer, palette.muted),
        (status.label, getattr(palette, status.tone)),
    )
    if selected:
        row.truncate(width, pad=True)
        row.stylize_before(palette.raised)
    return strips([row])[0]


def strength_in_words(setting: Setting) -> str:
    if setting.adds and setting.definition.gain:
        return f"up to {signed(setting.value)}"
    return str(Setting(setting.value, mode=setting.mode))


def _column(text: str, width: int, style: Style, right: bool = False) -> Text:
    if not width:
        return Text()
    cell = Text(one_line(text), style)
    cell.truncate(width, overflow="ellipsis")
    cell.align("right" if right else "left", width)
    return Text.assemble(cell)


def _layers(direction: Direction | None) -> str:
    if not direction:
        return ""
    count = len({part.layer for part in direction.parts()})
    return f"{count} layers" if count > 1 else f"layer {direction.layer}"


def _track(fader: Fader, half: int, ink: Style, palette: Palette) -> Text:
    """Draw the track and its knob. Each half is scaled to its own end of the fluent range."""

    def cell_of(strength: float) -> int:
        return round(strength / fader.end(strength) / OVERHANG * half)

    knob = cell_of(fader.value) or (fader.value > 0) - (fader.value < 0)  # The slightest push leaves the centre.
    low, high = map(cell_of, fader.fluent)
    direction = fader.direction
    starred = best_setting(direction) if direction else None
    best = cell_of(starred.value) if starred and starred.mode == fader.mode else None
    cells = []
    for cell in range(-half, half + 1):
        if cell == knob:
            cells.append(("●" if fader.setting.on else "○", ink))
        elif cell == max(-half, min(half, knob)):  # The knob is beyond this end of the track.
            cells.append(("▶" if knob > 0 else "◀", ink))
        elif cell == 0:
            cells.append(("┼", palette.muted))
        elif cell == best:
            cells.append((RECOMMENDED_MARK, ink))
        elif not low <= cell <= high:
            cells.append((UNFLUENT_MARK, palette.muted))
        else:
            cells.append(("━", ink) if min(0, knob) < cell < max(0, knob) else ("─", palette.faint))
    return joined(cells)


def _meter(along: float | None, low: str, high: str, columns: Columns, ink: Style, palette: Palette) -> Text:
    """Name the pole that the text is nearer to, if any. The two sides' means lie at ±0.5 class gaps."""
    if along is None:
        return Text(" " * (columns.pole + columns.number))
    number = f"{along or 0.0:+.1f}"
    if abs(along) < _NEITHER or (high and abs(along) > _FAR_OFF):
        side, style = "–", palette.muted
    else:
        side, style = (high or "toward", ink) if along > 0 else (low or "away", palette.muted)
    return _column(side, columns.pole, style) + _column(number, columns.number, palette.muted, right=True)
