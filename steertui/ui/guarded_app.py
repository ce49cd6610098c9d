"""Textual's App, guarded against the input and timing that crash or hang it. The monkey test found each case."""

from textual import events
from textual.app import App
from textual.geometry import Size
from textual.notifications import Notification, Notify, SeverityLevel

from steertui.common.text import printable

MAX_PASTE = 500_000
_MIN_SIZE = Size(40, 16)


class _Toast(Notification):
    @property
    def time_left(self) -> float:
        """Stay above 0, since a toast that is mounted just as its time runs out would spin for ever."""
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
        """Show the message as plain text, whatever `markup` says."""
        seconds = timeout or self.NOTIFICATION_TIMEOUT
        self.post_message(Notify(_Toast(printable(message), title, severity, seconds, markup=False)))

    async def on_event(self, event: events.Event) -> None:
        if isinstance(event, events.InputEvent) and not self.screen_stack:
            return  # The app is closing.
        if isinstance(event, events.Resize):  # Text can't be wrapped to no width, so a tiny window shows a corner.
            event.size = Size(*map(max, event.size, _MIN_SIZE))
        if isinstance(event, events.Paste):
            if len(event.text) > MAX_PASTE:
                self.notify(f"A paste has {MAX_PASTE:,} characters at most.", severity="error")
                return
            event.text = printable(event.text.replace("\r\n", "\n").replace("\r", "\n"))
        paging = isinstance(event, events.Key) and event.key in ("pageup", "pagedown")
        if paging and not all(widget.scrollable_content_region for widget in self.screen.query("OptionList")):
            return  # A list that isn't laid out has no pages.
        await super().on_event(event)
