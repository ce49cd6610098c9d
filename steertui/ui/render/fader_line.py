"""Draw one fader: its track, strength, meter, layer and status."""

from dataclasses import dataclass
from functools import lru_cache

from rich.style import Style
from rich.text import Text
from textual.strip import Strip

from steertui.common.text import one_line, signed
from steertui.directions.status import BuildStatus
from steertui.sessions import tint
from steertui.steering import fader_steps
from steertui.steering.direction import PROVISIONAL_RANGE, Direction
from steertui.steering.state import Setting, moving_mode
from steertui.ui.render.fader_status import RECOMMENDED_MARK, UNFLUENT_MARK, fader_status
from steertui.ui.render.lines import joined, strips
from steertui.ui.render.palette import Palette

_OVERHANG = 1.3  # A track reaches this many times as far as the fluent range.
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

    def strength_at(self, x: int, direction: Direction | None, setting: Setting) -> float:
        """Give the strength that a click or a drag at column `x` sets, rounded to half a fine step."""
        cell = x - self.track_start - self.half
        end = _range_end(direction, setting, cell)
        value = max(-1.0, min(1.0, cell / self.half)) * end * _OVERHANG
        step = fader_steps.fine_step(end) / 2
        return round(round(value / step) * step, 4) or 0.0


@lru_cache(maxsize=512)
def fader_line(
    name: str,
    direction: Direction | None,
    setting: Setting,
    status: BuildStatus | None,
    along: float | None,
    share: float | None,
    selected: bool,
    width: int,
    palette: Palette,
) -> Strip:
    """`share` is how much of its strength an eased fader gave the token in view."""
    columns, ink = Columns.fitting(width), palette.ink(tint.colour(name))
    low, high = direction.poles if direction and direction.poles else ("", "")
    value_style = Style(bold=True) if setting.active else palette.muted + Style(strike=not setting.on)
    label, tone, _ = fader_status(direction, setting, status, share)
    row = Text.assemble(
        ("▸" if selected else " ", palette.accent),
        _column(name, _NAME_WIDTH, ink + Style(bold=selected)),
        _column(low, columns.pole, palette.muted, right=True),
        " ",
        _track(setting, direction, columns.half, ink if setting.on else palette.muted, palette),
        " ",
        _column(high, columns.pole, palette.muted),
        _column(strength_in_words(setting), _VALUE_WIDTH, value_style, right=True),
        "  ",
        _meter(along, low, high, columns, ink, palette),
        "  ",
        _column(_layers(direction), columns.layer, palette.muted),
        (label, getattr(palette, tone)),
    )
    if selected:
        row.truncate(width, pad=True)
        row.stylize_before(palette.raised)
    return strips([row])[0]


def strength_in_words(setting: Setting) -> str:
    value = signed(setting.value)
    return {"add": value, "ease": f"up to {value}", "clamp": f"clamp {value}", "ablate": "ablate"}[setting.mode]


def _range_end(direction: Direction | None, setting: Setting, side: float) -> float:
    """Give how far the fluent range reaches from 0, on the side that the sign of `side` picks."""
    low, high = direction.scale(moving_mode(direction, setting)) if direction else PROVISIONAL_RANGE
    return abs(high if side > 0 else low)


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


def _track(setting: Setting, direction: Direction | None, half: int, ink: Style, palette: Palette) -> Text:
    """Draw the track and its knob. Each half is scaled to its own end of the fluent range."""
    value = 0.0 if setting.mode == "ablate" else setting.value
    share = value / max(0.01, _range_end(direction, setting, value)) / _OVERHANG
    knob = round(share * half)
    if value and not knob:  # Even the slightest push moves the knob off the centre.
        knob = 1 if value > 0 else -1
    mode = moving_mode(direction, setting)

    def cell_of(strength: float) -> int:
        return round(strength / max(0.01, _range_end(direction, setting, strength)) / _OVERHANG * half)

    low, high = map(cell_of, direction.fluent(mode) if direction else PROVISIONAL_RANGE)
    best = (
        cell_of(direction.recommended)
        if direction and mode == direction.mode and direction.recommended is not None
        else None
    )
    cells = []
    for cell in range(-half, half + 1):
        if cell == knob:
            cells.append(("●" if setting.on else "○", ink))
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
