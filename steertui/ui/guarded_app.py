"""Textual's App, kept from the input and the timing on which it crashes or hangs. The monkey test found each."""

from textual import events
from textual.app import App
from textual.geometry import Size
from textual.notifications import Notification, Notify, SeverityLevel

from steertui.common.text import printable

MAX_PASTE = 500_000
_SMALLEST = Size(40, 16)


class _Note(Notification):
    @property
    def time_left(self) -> float:
        """A toast that is mounted just as this falls below 0 would spin for ever."""
        return max(0.01, super().time_left)

    @property
    def has_expired(self) -> bool:
        return super().time_left <= 0


class GuardedApp(App[None]):
    def notify(
        self,
        message: str,
        *,
        title: str = "",
        severity: SeverityLevel = "information",
        timeout: float | None = None,
        markup: bool = False,
    ) -> None:
        """A message is always plain text."""
        seconds = timeout or self.NOTIFICATION_TIMEOUT
        self.post_message(Notify(_Note(printable(message), title, severity, seconds, markup=False)))

    async def on_event(self, event: events.Event) -> None:
        if isinstance(event, events.InputEvent) and not self.screen_stack:
            return  # The app is closing.
        if isinstance(event, events.Resize):  # Text can't be wrapped to no width, so a tiny window shows a corner.
            event.size = Size(*map(max, event.size, _SMALLEST))
        if isinstance(event, events.Paste):
            if len(event.text) > MAX_PASTE:
                self.notify(f"A paste has {MAX_PASTE:,} characters at most.", severity="error")
                return
            event.text = printable(event.text.replace("\r\n", "\n").replace("\r", "\n"))
        paging = isinstance(event, events.Key) and event.key in ("pageup", "pagedown")
        if paging and not all(it.scrollable_content_region for it in self.screen.query("OptionList")):
            return  # A list that isn't laid out has no pages.
        await super().on_event(event)
