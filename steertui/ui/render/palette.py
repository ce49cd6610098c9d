"""The three themes, and the styles that panes draw with."""

from dataclasses import dataclass, replace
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


@dataclass(frozen=True)
class Palette:
    theme: str

    def wash(self, colour: str, opacity: float) -> Style:
        """Give the style that tints the background of text with a colour."""
        if self._theme.ansi:
            return self.ink(colour) + Style(underline=True, bold=opacity > 0.35)
        return Style(bgcolor=_blend(self._theme.background, colour, opacity))

    def ink(self, colour: str) -> Style:
        """Give the style of text in a direction's colour. Bright colours need darkening on a light background."""
        if self._theme.ansi:
            hue, saturation, _ = Color.parse(colour).hsl
            return Style(color=_HUES[round(6 * hue) % 6] if saturation > 0.25 else "default")
        return Style(color=_blend(colour, "#000000", 0 if self._theme.dark else 0.3))

    @property
    def code_theme(self) -> str:
        if self._theme.ansi:
            return "ansi_dark"
        return "github-dark" if self._theme.dark else "friendly"

    @property
    def muted(self) -> Style:
        return Style() if self._theme.ansi else self._grey(0.62)

    @property
    def faint(self) -> Style:
        return Style(dim=True) if self._theme.ansi else self._grey(0.3)

    @property
    def raised(self) -> Style:
        return Style(bold=True) if self._theme.ansi else Style(bgcolor=self._theme.panel)

    @property
    def accent(self) -> Style:
        return _coloured(self._theme.primary)

    @property
    def warning(self) -> Style:
        return _coloured(self._theme.warning)

    @property
    def good(self) -> Style:
        return _coloured(self._theme.success)

    @property
    def bad(self) -> Style:
        return _coloured(self._theme.error)

    @property
    def _theme(self) -> Theme:
        return THEMES[self.theme]

    def _grey(self, share: float) -> Style:
        return Style(color=_blend(self._theme.background, self._theme.foreground, share))


@lru_cache(maxsize=16)
def _coloured(colour: str) -> Style:
    return Style(color=Color.parse(colour).rich_color)


@lru_cache(maxsize=1024)
def _blend(under: str, over: str, opacity: float) -> str:
    return Color.parse(under).blend(Color.parse(over), opacity).hex6
