"""Turn what the user does into requests for replies, one at a time."""

from msgspec.structs import replace

from steertui.engine.requests import Ask, Request, Rewind
from steertui.errors import UserError
from steertui.studio.studio import Studio
from steertui.ui.cursor import Cursor
from steertui.ui.feed import Feed
from steertui.ui.keymap import Keymap
from steertui.ui.mixer import Mixer
from steertui.ui.welcome import SUGGESTIONS

_SWEEP_TOKENS = 64


class Asker:
    def __init__(self, studio: Studio, feed: Feed, mixer: Mixer, cursor: Cursor, keymap: Keymap) -> None:
        self._studio, self._feed, self._mixer, self._cursor, self._keymap = studio, feed, mixer, cursor, keymap

    def send(self, message: str) -> None:
        head = self._feed.head
        self._request(Ask(message, self._studio.options, head.id if head else None), interrupt=False)

    def regenerate(self) -> None:
        if head := self._feed.head:
            self._request(Ask(head.started.message, self._studio.options, head.started.parent))

    def rewind(self) -> None:
        if self._feed.shown and self._cursor.token is not None:
            self._request(Rewind(self._feed.shown.id, self._cursor.token))

    def sweep(self, typed: str) -> None:
        """Of the message that is being typed, or else of the last one."""
        head, options = self._feed.head, self._studio.options
        if typed or not head:
            message, parent = typed or SUGGESTIONS[0], head.id if head else None
        else:
            message, parent = head.started.message, head.started.parent
        brief = replace(options, max_tokens=min(_SWEEP_TOKENS, options.max_tokens))
        self._request(Ask(message, brief, parent, sweep=self._mixer.sweep()))

    def _request(self, request: Request, interrupt: bool = True) -> None:
        feed = self._feed
        if feed.pending or (feed.writing and not interrupt):
            raise UserError(f"A reply is still being written. Press {self._keymap['stop']} to stop it.")
        if feed.writing:
            self._studio.stop()
        feed.pending, self._mixer.chosen = request, True
        self._studio.ask(request)
        self._cursor.leave()
