"""Draw one fader: its track, value, layer, meter and status."""

from dataclasses import dataclass
from functools import lru_cache

from rich.style import Style
from rich.text import Text
from textual.strip import Strip

from steertui.common.text import bar, one_line, signed
from steertui.directions.status import BuildStatus
from steertui.sessions import tint
from steertui.steering import fader_steps
from steertui.steering.direction import PROVISIONAL_RANGE, Direction
from steertui.steering.state import Setting, moving_mode
from steertui.ui.render.lines import joined, strips
from steertui.ui.render.palette import Palette

_OVERHANG = 1.3  # A track reaches this many times as far as the fluent range.
_NAME_WIDTH, _VALUE_WIDTH, _STATUS_WIDTH = 12, 6, 16


@dataclass(frozen=True)
class Columns:
    """The widths of the parts of a fader's line, in cells."""

    half: int
    """The cells on each side of the track's centre."""
    layer: int
    meter: int
    """The cells on each side of the meter's centre. With 0, the meter is only a number."""
    pole: int

    @property
    def track_start(self) -> int:
        return 1 + _NAME_WIDTH + self.pole + 1

    @classmethod
    def fitting(cls, width: int) -> "Columns":
        if width >= 110:
            layer, meter, pole = 9, 5, 10
        else:
            layer, meter, pole = 4, (2 if width >= 84 else 0), 7
        meter_width = (2 * meter + 1 if meter else 0) + 5
        rest = 1 + _NAME_WIDTH + 2 * (pole + 1) + _VALUE_WIDTH + 1 + layer + 1 + meter_width + 1 + _STATUS_WIDTH
        return cls(max(3, min(30, (width - rest - 1) // 2)), layer, meter, pole)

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
    columns = Columns.fitting(width)
    row = _label_and_track(name, direction, setting, selected, columns, palette)
    row += _meter(along, columns.meter, palette.ink(tint.colour(name)), palette)
    row += Text(" ") + _status(direction, setting, status, share, palette)
    if selected:
        row.truncate(width, pad=True)
        row.stylize_before(palette.raised)
    return strips([row])[0]


def _eases(direction: Direction | None, setting: Setting) -> bool:
    return moving_mode(direction, setting) == "ease"


def _range_end(direction: Direction | None, setting: Setting, side: float) -> float:
    """Give how far the fluent range reaches from 0, on the side that the sign of `side` picks."""
    low, high = direction.scale(_eases(direction, setting)) if direction else PROVISIONAL_RANGE
    return abs(high if side > 0 else low)


def _column(text: str, width: int, style: Style, right: bool = False) -> Text:
    cell = Text(one_line(text), style)
    cell.truncate(width, overflow="ellipsis")
    cell.align("right" if right else "left", width)
    return Text.assemble(cell)


def _label_and_track(
    name: str, direction: Direction | None, setting: Setting, selected: bool, columns: Columns, palette: Palette
) -> Text:
    ink = palette.ink(tint.colour(name))
    low, high = direction.poles if direction and direction.poles else ("", "")
    layer = ""
    if direction:
        layer = f"{'layer ' if columns.layer > 4 else 'L'}{direction.layer}{'+' if len(direction.parts()) > 1 else ''}"
    mark = {"ease": "≤", "clamp": "="}.get(setting.mode, "")
    value = "ablate" if setting.mode == "ablate" else mark + signed(setting.value)
    value_style = Style(bold=True) if setting.active else palette.muted + Style(strike=not setting.on)
    return Text.assemble(
        ("▸" if selected else " ", palette.accent),
        _column(name, _NAME_WIDTH, ink + Style(bold=selected)),
        _column(low, columns.pole, palette.muted, right=True),
        " ",
        _track(setting, direction, columns.half, ink if setting.on else palette.muted, palette),
        " ",
        _column(high, columns.pole, palette.muted),
        _column(value, _VALUE_WIDTH, value_style, right=True),
        " ",
        _column(layer, columns.layer, palette.muted, right=True),
        " ",
    )


def _track(setting: Setting, direction: Direction | None, half: int, ink: Style, palette: Palette) -> Text:
    """Draw the track and its knob. Each half is scaled to its own end of the fluent range."""
    value = 0.0 if setting.mode == "ablate" else setting.value
    share = value / max(0.01, _range_end(direction, setting, value)) / _OVERHANG
    knob = round(share * half)
    if value and not knob:  # Even the slightest push moves the knob off the centre.
        knob = 1 if value > 0 else -1
    eases = _eases(direction, setting)

    def cell_of(strength: float) -> int:
        return round(strength / max(0.01, _range_end(direction, setting, strength)) / _OVERHANG * half)

    low, high = map(cell_of, direction.fluent(eases) if direction else PROVISIONAL_RANGE)
    best = cell_of(direction.recommended) if direction and eases and direction.recommended is not None else None
    cells = []
    for cell in range(-half, half + 1):
        if cell == knob:
            cells.append(("●" if setting.on else "○", ink))
        elif cell == max(-half, min(half, knob)):  # The knob is beyond this end of the track.
            cells.append(("▶" if knob > 0 else "◀", ink))
        elif cell == 0:
            cells.append(("┼", palette.muted))
        elif cell == best:
            cells.append(("*", ink))
        elif not low <= cell <= high:
            cells.append(("░", palette.faint))
        else:
            cells.append(("━", ink) if min(0, knob) < cell < max(0, knob) else ("─", palette.faint))
    return joined(cells)


def _meter(along: float | None, half: int, ink: Style, palette: Palette) -> Text:
    """Draw how far the text lies along the direction. The ends are the two sides' means, at ±0.5 class gaps."""
    meter = Text()
    needle = None if along is None else round(max(-1.0, min(1.0, 2 * along)) * half)
    for cell in range(-half, half + 1) if half else ():
        if cell == needle:
            meter.append("◆", ink)
        else:
            meter.append("·" if cell else "╎", palette.faint)
    return meter + _column("" if along is None else f"{along or 0.0:+.1f}", 5, palette.muted, right=True)


def _status(
    direction: Direction | None, setting: Setting, status: BuildStatus | None, share: float | None, palette: Palette
) -> Text:
    stage = status.stage if status else ""
    if not direction:
        if stage == "building" and status:
            return Text.assemble(("building ", palette.warning), (bar(status.share, 7), palette.warning))
        return Text("failed", palette.bad) if stage == "failed" else Text("not built yet", palette.muted)
    if not setting.on:
        return Text("muted", palette.muted)
    if setting.rule:
        return Text(one_line(str(setting.rule)) if share is None else f"rule gives {share:.0%}", palette.accent)
    if setting.mode == "ease" and share is not None:
        return Text(f"eased to {share:.0%}", palette.accent)
    if not setting.adds:  # The verdict and the range are those of adding.
        return Text("clamped" if setting.mode == "clamp" else "ablated", palette.accent)
    if stage == "held":
        return Text("updates at 0", palette.warning)
    if direction.tuned is not None:
        return Text(f"* tuned {signed(direction.tuned)}", palette.accent)
    if not direction.calibrated:
        progress = f" {status.share:.0%}" if status and stage == "calibrating" else ""
        return Text(f"provisional{progress}", palette.warning)
    if not any(direction.fluent(eased=True)):
        return Text("never fluent", palette.bad)
    return Text("✓ works", palette.good) if direction.verdict == "works" else Text(direction.verdict, palette.muted)
