"""The three themes, and the styles that panes draw with."""

from dataclasses import replace
from functools import lru_cache

from rich.style import Style
from textual.color import Color
from textual.theme import BUILTIN_THEMES, Theme

DARK = Theme(
    name="dark",
    primary="#7aa2f7",
    accent="#7aa2f7",
    warning="#e8a33d",
    error="#f7768e",
    success="#7fcf8a",
    foreground="#dcdfe8",
    # Any bluer, and a terminal with 256 colours would round these to navy, not grey.
    background="#15171c",
    surface="#1c1e25",
    panel="#2a2d36",
)
LIGHT = Theme(
    name="light",
    primary="#2b5fd9",
    accent="#2b5fd9",
    warning="#a35c00",
    error="#c42847",
    success="#1c7c3c",
    foreground="#1e2230",
    background="#fbfaf7",
    surface="#f1f0ec",
    panel="#e2e2e0",
    dark=False,
)
TERMINAL = replace(BUILTIN_THEMES["ansi-dark"], name="terminal", primary="ansi_cyan", accent="ansi_cyan")
"""The terminal's own background and colours. Nothing can be blended with those, so a tint is an underline."""
THEMES = {theme.name: theme for theme in (DARK, LIGHT, TERMINAL)}

_HUES = ("red", "yellow", "green", "cyan", "blue", "magenta")


class Palette:
    def __init__(self, name: str) -> None:
        theme = self._theme = THEMES[name]
        self.accent, self.warning, self.good, self.bad = (
            Style(color=Color.parse(colour or "").rich_color)
            for colour in (theme.primary, theme.warning, theme.success, theme.error)
        )
        if theme.ansi:
            self.muted, self.faint, self.raised = Style(), Style(dim=True), Style(bold=True)
            self.code_theme = "ansi_dark"
        else:
            self.muted = Style(color=_blend(theme.background, theme.foreground, 0.62))
            self.faint = Style(color=_blend(theme.background, theme.foreground, 0.3))
            self.raised = Style(bgcolor=theme.panel)
            self.code_theme = "github-dark" if theme.dark else "friendly"

    def wash(self, colour: str, opacity: float) -> Style:
        """Tint the background of text with a colour."""
        if self._theme.ansi:
            return self.ink(colour) + Style(underline=True, bold=opacity > 0.35)
        return Style(bgcolor=_blend(self._theme.background, colour, opacity))

    def ink(self, colour: str) -> Style:
        """Put text in a direction's colour. Bright colours need darkening on a light background."""
        if self._theme.ansi:
            hue, saturation, _ = Color.parse(colour).hsl
            return Style(color=_HUES[round(6 * hue) % 6] if saturation > 0.25 else "default")
        return Style(color=_blend(colour, "#000000", 0 if self._theme.dark else 0.3))


@lru_cache(maxsize=1024)
def _blend(under: str, over: str, opacity: float) -> str:
    return Color.parse(under).blend(Color.parse(over), opacity).hex6


PALETTES = {name: Palette(name) for name in THEMES}
