"""The two themes, and the styles that panes draw with."""

from dataclasses import dataclass
from functools import lru_cache

from rich.style import Style
from textual.color import Color
from textual.theme import Theme

DARK = Theme(
    name="steertui-dark",
    primary="#7aa2f7",
    accent="#7aa2f7",
    warning="#e8a33d",
    error="#f7768e",
    success="#7fcf8a",
    foreground="#dcdfe8",
    background="#14161d",
    surface="#1b1e28",
    panel="#262a38",
)
LIGHT = Theme(
    name="steertui-light",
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


@dataclass(frozen=True)
class Look:
    dark: bool

    @property
    def _theme(self) -> Theme:
        return DARK if self.dark else LIGHT

    def wash(self, colour: str, opacity: float) -> Style:
        """A background tint."""
        return Style(bgcolor=_blend(self._theme.background, colour, opacity))

    def ink(self, colour: str) -> Style:
        """A direction's colour as text. The bright ones need darkening on a light background."""
        return Style(color=_blend(colour, "#000000", 0 if self.dark else 0.3))

    @property
    def muted(self) -> Style:
        return Style(color=_blend(self._theme.background, self._theme.foreground, 0.62))

    @property
    def faint(self) -> Style:
        return Style(color=_blend(self._theme.background, self._theme.foreground, 0.3))

    @property
    def raised(self) -> Style:
        return Style(bgcolor=self._theme.panel)

    @property
    def accent(self) -> Style:
        return Style(color=self._theme.primary)

    @property
    def warning(self) -> Style:
        return Style(color=self._theme.warning)

    @property
    def good(self) -> Style:
        return Style(color=self._theme.success)

    @property
    def bad(self) -> Style:
        return Style(color=self._theme.error)


@lru_cache(maxsize=1024)
def _blend(under: str, over: str, opacity: float) -> str:
    return Color.parse(under).blend(Color.parse(over), opacity).hex6
