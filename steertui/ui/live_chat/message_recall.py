"""Bring earlier messages back into the message box, to edit them and send them again."""

from steertui.common.errors import UserError
from steertui.common.text import printable
from steertui.engine.record.transcript import Reply
from steertui.ui.live_chat.state import LiveState
from steertui.ui.live_chat.token_cursor import TokenCursor


class MessageRecall:
    def __init__(self, live_state: LiveState, cursor: TokenCursor) -> None:
        self._live_state, self._cursor = live_state, cursor
        self._entries: list[Reply | str] = []
        """While a message is recalled: the chat's turns, then the user's other messages, each newest first."""
        self._place = 0
        self._as_branch = True

    @property
    def active(self) -> bool:
        return bool(self._entries)

    @property
    def text(self) -> str:
        entry = self._entries[self._place]
        return printable(entry if isinstance(entry, str) else entry.started.message)

    @property
    def turn(self) -> Reply | None:
        """The turn whose message was recalled, if it is one of the open chat."""
        entry = self._entries[self._place] if self._entries else None
        return entry if isinstance(entry, Reply) and entry in self._live_state.transcript.replies else None

    @property
    def branches_from(self) -> Reply | None:
        """The turn that the message will stand beside. With None, it will be the chat's next message."""
        return self.turn if self._as_branch else None

    def begin(self) -> None:
        live_state = self._live_state
        turns = live_state.transcript.path(live_state.head)[::-1]
        in_chat = {turn.started.message for turn in turns}
        messages = [*(reply.started.message for reply in live_state.transcript.replies), *live_state.sent]
        self._entries = [*turns, *(message for message in dict.fromkeys(messages[::-1]) if message not in in_chat)]
        if not self._entries:
            raise UserError("You haven't sent a message yet.")
        self._place, self._as_branch, live_state.visitor = 0, True, None
        self._show()

    def move(self, back: int) -> None:
        self._place = max(0, min(len(self._entries) - 1, self._place + back))
        self._show()

    def switch_destination(self) -> None:
        self._as_branch = not self._as_branch
        self._show()

    def go_back_to(self, parent: int | None) -> None:
        """Take up the editing of a refused message again, if that was to branch after the reply `parent`."""
        live_state = self._live_state
        turns = [turn for turn in live_state.transcript.path(live_state.head) if turn.started.parent == parent]
        if turns:
            self.begin()
            self.move(self._entries.index(turns[0]))

    def end(self) -> None:
        if self._entries:
            self._entries = []
            self._show()

    def _show(self) -> None:
        self._cursor.leave()
        self._live_state.shown = self.branches_from or self._live_state.head
