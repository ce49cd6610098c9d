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
from steertui.steering.state import Setting
from steertui.ui.render.lines import joined, strips
from steertui.ui.render.palette import Palette

_OVERHANG = 1.3
_NAME, _VALUE, _STATUS = 12, 6, 16


@dataclass(frozen=True)
class Columns:
    half: int
    """Cells on each side of the track's centre."""
    layer: int
    meter: int
    """Cells on each side of the meter's centre. With 0 it is only a number."""
    pole: int

    @property
    def start(self) -> int:
        return 1 + _NAME + self.pole + 1

    @classmethod
    def fitting(cls, width: int) -> "Columns":
        layer, meter, pole = (9, 5, 10) if width >= 110 else (4, 2, 7) if width >= 84 else (4, 0, 7)
        rest = 1 + _NAME + 2 * (pole + 1) + _VALUE + 1 + layer + 1 + (meter and 2 * meter + 1) + 5 + 1 + _STATUS
        return cls(max(3, min(30, (width - rest - 1) // 2)), layer, meter, pole)

    def strength_at(self, x: int, direction: Direction | None) -> float:
        """For a click or a drag, in half steps."""
        cell = x - self.start - self.half
        end = abs(_range(direction)[cell > 0])
        value, step = max(-1.0, min(1.0, cell / self.half)) * end * _OVERHANG, fader_steps.fine_step(end) / 2
        return round(round(value / step) * step, 4) or 0.0


@lru_cache(maxsize=512)
def fader_line(
    name: str,
    direction: Direction | None,
    setting: Setting,
    status: BuildStatus | None,
    along: float | None,
    selected: bool,
    width: int,
    palette: Palette,
) -> Strip:
    columns = Columns.fitting(width)
    row = _row(name, direction, setting, selected, columns, palette)
    row += _meter(along, columns.meter, palette.ink(tint.colour(name)), palette)
    row += Text(" ") + _status(direction, setting, status, palette)
    if selected:
        row.truncate(width, pad=True)
        row.stylize_before(palette.raised)
    return strips([row])[0]


def _range(direction: Direction | None) -> fader_steps.Range:
    return direction.scale if direction else PROVISIONAL_RANGE


def _cell(text: str, width: int, style: Style, right: bool = False) -> Text:
    cell = Text(one_line(text), style)
    cell.truncate(width, overflow="ellipsis")
    cell.align("right" if right else "left", width)
    return Text.assemble(cell)


def _row(
    name: str, direction: Direction | None, setting: Setting, selected: bool, columns: Columns, palette: Palette
) -> Text:
    ink = palette.ink(tint.colour(name))
    low, high = direction.poles if direction and direction.poles else ("", "")
    layer = (
        f"{'layer ' if columns.layer > 4 else 'L'}{direction.layer}{'+' * bool(direction.others)}" if direction else ""
    )
    value = Style(bold=True) if setting.active else palette.muted + Style(strike=not setting.on)
    return Text.assemble(
        ("▸" if selected else " ", palette.accent),
        _cell(name, _NAME, ink + Style(bold=selected)),
        _cell(low, columns.pole, palette.muted, right=True),
        " ",
        _track(setting, direction, columns.half, ink if setting.on else palette.muted, palette),
        " ",
        _cell(high, columns.pole, palette.muted),
        _cell(
            {"add": "", "clamp": "="}[setting.mode] + signed(setting.value) if setting.mode != "ablate" else "ablate",
            _VALUE,
            value,
            right=True,
        ),
        " ",
        _cell(layer, columns.layer, palette.muted, right=True),
        " ",
    )


def _track(setting: Setting, direction: Direction | None, half: int, ink: Style, palette: Palette) -> Text:
    """Each half is scaled to its own end of the fluent range."""
    value = 0.0 if setting.mode == "ablate" else setting.value
    far = value / max(0.01, abs(_range(direction)[value > 0])) / _OVERHANG
    edge = round(half / _OVERHANG)
    knob = round(far * half) or (value > 0) - (value < 0)
    cells = []
    for cell in range(-half, half + 1):
        if cell == max(-half, min(half, knob)):
            cells.append(("▶" if knob > half else "◀" if knob < -half else "●" if setting.on else "○", ink))
        elif cell == 0:
            cells.append(("┼", palette.muted))
        elif abs(cell) > edge or (direction and not direction.range[cell > 0]):
            cells.append(("░", palette.faint))
        else:
            cells.append(("━", ink) if min(0, knob) < cell < max(0, knob) else ("─", palette.faint))
    return joined(cells)


def _meter(along: float | None, half: int, ink: Style, palette: Palette) -> Text:
    """Its ends are the two sides' means, half a class gap from the midpoint."""
    meter = Text()
    needle = None if along is None else round(max(-1.0, min(1.0, 2 * along)) * half)
    for cell in range(-half, half + 1) if half else ():
        meter.append(*(("◆", ink) if cell == needle else ("·" if cell else "╎", palette.faint)))
    return meter + _cell("" if along is None else f"{along or 0.0:+.1f}", 5, palette.muted, right=True)


def _status(direction: Direction | None, setting: Setting, status: BuildStatus | None, palette: Palette) -> Text:
    stage, share = (status.stage, f" {status.share:.0%}") if status else ("", "")
    if not direction:
        if stage == "building" and status:
            return Text.assemble(("building ", palette.warning), (bar(status.share, 7), palette.warning))
        return Text("failed", palette.bad) if stage == "failed" else Text("not built yet", palette.muted)
    if not setting.on:
        return Text("muted", palette.muted)
    if setting.mode != "add":  # The verdict and the range are those of adding.
        return Text("clamped" if setting.mode == "clamp" else "ablated", palette.accent)
    if stage == "held":
        return Text("updates at 0", palette.warning)
    if direction.tuned is not None:
        return Text(f"* tuned {signed(direction.tuned)}", palette.accent)
    if not direction.calibrated:
        return Text(f"provisional{share * (stage == 'calibrating')}", palette.warning)
    if not any(direction.range):
        return Text("never fluent", palette.bad)
    return Text("✓ works", palette.good) if direction.verdict == "works" else Text(direction.verdict, palette.muted)
