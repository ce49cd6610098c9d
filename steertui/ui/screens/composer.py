"""What the message box of the live screen holds: a new message, a recalled one, or a typed strength."""

from collections.abc import Iterator

from textual import events

from steertui.common.errors import UserError
from steertui.engine.requests import MessageRequest
from steertui.ui import keys
from steertui.ui.live_chat.fader_controls import FaderControls
from steertui.ui.live_chat.message_recall import MessageRecall
from steertui.ui.live_chat.request_sender import RequestSender
from steertui.ui.panes.message_box import MessageBox

_STRAY_KEYS = " \n-+*0"
"""These keys are commands at one moment and are typed at the next, so they are often typed by mistake."""


class Composer:
    def __init__(self, box: MessageBox, recall: MessageRecall, sender: RequestSender, controls: FaderControls) -> None:
        self._box, self._recall, self._sender, self._controls = box, recall, sender, controls

    @property
    def holds_strength(self) -> bool:
        return self._box.text.startswith("=") and not self._recall.active

    @property
    def holds_stray_keys(self) -> bool:
        return bool(self._box.text) and not self._box.text.strip(_STRAY_KEYS) and not self._recall.active

    def is_empty_for(self, key: events.Key) -> bool:
        """Say whether a key finds the box empty. Stray keys may begin a message, but they never disable the arrows."""
        if key.key == "space":
            return not self._box.text.strip()
        return not self._box.text or (self.holds_stray_keys and not key.is_printable)

    def drop_stray_keys(self) -> None:
        if self.holds_stray_keys:
            self._box.clear()

    @property
    def hints(self) -> keys.Hints:
        if self._recalled_unchanged:
            return keys.RECALLED_HINTS
        return keys.EDITING_HINTS if self._recall.active or self.holds_strength else keys.TYPING_HINTS

    def commands_in_reach(self) -> Iterator[keys.Command]:
        """List the commands that work though the box has text. The arrows first move within a text of several lines."""
        older, newer = keys.RECALLED
        if self._recalled_unchanged and self._box.cursor_at_first_line:
            yield from (older, keys.EDIT_MESSAGE)
        if self._recalled_unchanged and self._box.cursor_at_last_line:
            yield newer

    def begin_strength(self) -> None:
        if self._box.text.strip() or self._recall.active:
            raise UserError("Send or clear your message first: a strength is typed in the same box.")
        self._put("=")

    def recall_message(self, back: int = 1) -> None:
        """Recall the last message, or go on from the one that is in the box."""
        if self._recalled_unchanged:
            self._recall.move(back)
        elif self._box.text.strip():
            raise UserError("Send or clear your message first: an earlier one comes into the same box.")
        else:
            self._recall.begin()
        self._put(self._recall.text)

    def submit(self) -> None:
        text = self._box.text.strip()
        if self.holds_strength:
            self._controls.type(text[1:])
        elif turn := self._recall.branches_from:
            self._sender.send_as_branch(text, turn)
        else:
            self._sender.send(text)
        self.clear()

    def clear(self) -> None:
        self._recall.end()
        self._box.clear()

    def give_back(self, refused: MessageRequest) -> None:
        if not refused.sweep and refused.message not in self._box.text:
            self._box.insert(refused.message, (0, 0))
            self._recall.go_back_to(refused.parent)

    @property
    def _recalled_unchanged(self) -> bool:
        return self._recall.active and self._box.text == self._recall.text

    def _put(self, text: str) -> None:
        self._box.screen.set_focus(self._box)
        self._box.clear()
        self._box.insert(text)
