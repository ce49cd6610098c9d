"""Turn what the user does into requests for replies, one at a time."""

from msgspec.structs import replace

from steertui.common.errors import UserError
from steertui.engine.record.transcript import Reply
from steertui.engine.requests import MessageRequest, Request, RewindRequest
from steertui.runtime.service import Service
from steertui.ui.keymap import Keymap
from steertui.ui.live_chat.fader_controls import FaderControls
from steertui.ui.live_chat.guidance import SUGGESTIONS
from steertui.ui.live_chat.state import LiveState
from steertui.ui.live_chat.token_cursor import TokenCursor

_SWEEP_TOKENS = 64


class RequestSender:
    def __init__(
        self, service: Service, live_state: LiveState, controls: FaderControls, cursor: TokenCursor, keymap: Keymap
    ) -> None:
        self._service, self._live_state = service, live_state
        self._controls, self._cursor, self._keymap = controls, cursor, keymap

    def send(self, message: str) -> None:
        head = self._live_state.head
        self._request(MessageRequest(message, self._service.options, head.id if head else None), interrupt=False)
        self._live_state.sent.append(message)

    def send_as_branch(self, message: str, turn: Reply) -> None:
        """Send a message in the place of a turn's own. That turn stays, as another branch."""
        self._request(MessageRequest(message, self._service.options, turn.started.parent, history=turn.started.history))
        self._live_state.sent.append(message)

    def regenerate(self) -> None:
        if head := self._live_state.head:
            self.send_as_branch(head.started.message, head)

    def rewind(self) -> None:
        if self._live_state.shown and self._cursor.token is not None:
            self._request(RewindRequest(self._live_state.shown.id, self._cursor.token))

    def sweep(self, typed: str) -> None:
        """Request a sweep of the message that is being typed, or else of the last message."""
        head, options = self._live_state.head, self._service.options
        if typed or not head:
            message, parent = typed or SUGGESTIONS[0], head.id if head else None
        else:
            message, parent = head.started.message, head.started.parent
        short_options = replace(options, max_tokens=min(_SWEEP_TOKENS, options.max_tokens))
        self._request(MessageRequest(message, short_options, parent, sweep=self._controls.sweep()))

    def _request(self, request: Request, interrupt: bool = True) -> None:
        live_state = self._live_state
        if live_state.pending or (live_state.generating and not interrupt):
            pause, stop = self._keymap["pause"], self._keymap["stop"]
            if self._service.pace.paused:
                raise UserError(f"A reply is paused. With the message box empty, {pause} goes on. {stop} ends it here.")
            raise UserError(f"A reply is still being written. Press {stop} to stop it.")
        if live_state.generating:
            self._service.stop()
        live_state.pending = request
        self._controls.chosen = True
        self._service.request_reply(request)
        self._cursor.leave()
