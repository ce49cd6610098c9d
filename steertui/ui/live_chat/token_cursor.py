"""The token cursor of a live chat. It walks over the turns that lead to the newest reply."""

from steertui.engine.lanes import STEERED
from steertui.engine.record.transcript import Reply
from steertui.ui.live_chat.state import LiveState


class TokenCursor:
    def __init__(self, live_state: LiveState) -> None:
        self._live_state = live_state
        self.token: int | None = None
        """The index of a token in the reply in view, or None while there is no cursor."""

    def toggle(self) -> None:
        """Put the cursor on the last token before the end token, which has no text, or take the cursor away."""
        if self.token is None and (turns := self._turns()):
            reply = turns[-1]
            self._place(reply, len(reply.ids[STEERED]) - (2 if reply.endings[STEERED] == "end" else 1))
        else:
            self.leave()

    def leave(self) -> None:
        self._live_state.shown, self.token = self._live_state.head, None

    def move(self, tokens: int) -> None:
        """Move by a number of tokens. From either end of a reply, go on to the neighbouring turn."""
        reply, turns = self._live_state.shown, self._turns()
        if self.token is None or reply is None or reply not in turns:
            return
        turn = turns.index(reply)
        if tokens < 0 and self.token == 0 and turn > 0:
            self._place(turns[turn - 1], len(turns[turn - 1].tokens))
        elif tokens > 0 and self.token == len(reply.ids[STEERED]) - 1 and turn + 1 < len(turns):
            self._place(turns[turn + 1], 0)
        else:
            self._place(reply, self.token + tokens)

    def move_to_edge(self, end: bool) -> None:
        if self.token is not None and (reply := self._live_state.shown):
            self._place(reply, len(reply.tokens) if end else 0)

    def next_branch(self) -> None:
        """Swap the reply in view for its next sibling, with whatever turns followed that one."""
        live_state = self._live_state
        if live_state.generating or not (reply := live_state.shown) or reply.started.sweep:
            return
        # Without a cursor, the latest turn that has several branches is meant.
        turns = [reply] if self.token is not None else live_state.transcript.path(reply)[::-1]
        for turn in turns:
            if len(branches := live_state.transcript.branches(turn)) > 1:
                other = branches[(branches.index(turn) + 1) % len(branches)]
                live_state.head = live_state.transcript.latest(under=other)
                if self.token is None or not other.ids[STEERED]:
                    self.leave()
                else:
                    self._place(other, self.token)
                return

    def _turns(self) -> list[Reply]:
        return [turn for turn in self._live_state.transcript.path(self._live_state.head) if turn.ids[STEERED]]

    def _place(self, reply: Reply, token: int) -> None:
        self._live_state.shown, self.token = reply, max(0, min(len(reply.ids[STEERED]) - 1, token))
