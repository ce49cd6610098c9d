"""The message box. While it is empty, it hands the fader keys on, so they need no change of focus."""

from collections.abc import Callable

from textual import events
from textual.content import Content
from textual.widgets import TextArea

_NEW_LINE = ("ctrl+j", "shift+enter", "alt+enter")


class MessageBox(TextArea):
    def __init__(self, press: Callable[[events.Key], bool], enter: Callable[[], None]) -> None:
        """`press` gets each key, and says whether it used the key.

        Both callbacks run in the order of the keys, whereas fast typing or a paste could overtake a Textual message.
        """
        super().__init__(id="prompt", highlight_cursor_line=False)
        self.cursor_blink = False
        self._press = press
        self._enter = enter
        self._labels = ("", "")

    def label(self, placeholder: str, title: str) -> None:
        if (placeholder, title) != self._labels:
            self._labels = placeholder, title
            self.placeholder, self.border_title = Content(placeholder), Content(title)

    def on_key(self, event: events.Key) -> None:
        if self._press(event):
            pass
        elif event.key == "enter":
            self._enter()
        elif event.key in _NEW_LINE:
            self.insert("\n")
        elif event.key == "backspace":
            self.action_delete_left()
        else:
            return
        event.stop()
        event.prevent_default()
