"""Move a playhead over a session's replies, in the order in which they were generated."""

import bisect
import itertools

from steertui.engine.record.transcript import Reply, Transcript

SPEEDS = (0.25, 0.5, 1.0, 2.0, 4.0, 8.0, 16.0)
_LONGEST_WAIT = 0.8
_BETWEEN_REPLIES = 2.0


class Player:
    """A reply has a position for its prompt alone, and one more for each token that it generated itself."""

    def __init__(self, transcript: Transcript) -> None:
        self._replies = transcript.replies
        self.turns = [0, *itertools.accumulate(len(reply.tokens) - reply.first + 1 for reply in self._replies)]
        """The position at which each reply starts."""
        self._seconds_due = 0.0
        self.last = self.turns.pop() - 1
        self.position = 0
        self.playing = True
        self.speed = 1.0
        self.changes = [
            start + index - reply.first + 1
            for start, reply in zip(self.turns, self._replies, strict=True)
            for index, _ in reply.schedule
            if reply.first <= index < len(reply.tokens) and _push_changed(reply, index)
        ]
        """The positions of the first tokens that were generated under a changed push."""

    @property
    def reply(self) -> Reply:
        return self._replies[bisect.bisect_right(self.turns, self.position) - 1]

    @property
    def count(self) -> int:
        """How many of the reply's tokens have been played by now."""
        return self.reply.first + self.position - self.turns[self.reply.id]

    def seek(self, position: int) -> None:
        self.position = max(0, min(self.last, position))
        self._seconds_due = 0.0

    def step(self, tokens: int) -> None:
        self.playing = False
        self.seek(self.position + tokens)

    def jump(self, marks: list[int], forward: bool) -> None:
        """Go to the next or the previous of these positions, or to that end if none is left."""
        if forward:
            self.seek(next((mark for mark in marks if mark > self.position), self.last))
        else:
            self.seek(next((mark for mark in reversed(marks) if mark < self.position), 0))

    def toggle(self) -> None:
        self.playing = not self.playing
        if self.playing and self.position == self.last:
            self.seek(0)

    def change_speed(self, steps: int) -> None:
        self.speed = SPEEDS[max(0, min(len(SPEEDS) - 1, SPEEDS.index(self.speed) + steps))]

    def advance(self, seconds: float) -> None:
        """Let time pass. Tokens come at their recorded pace, with long waits shortened."""
        if not self.playing:
            return
        self._seconds_due += seconds * self.speed
        while self.position < self.last and self._seconds_due >= (wait := self._wait()):
            self._seconds_due -= wait
            self.position += 1
        self.playing = self.position < self.last

    def _wait(self) -> float:
        reply, count = self.reply, self.count
        if count == len(reply.tokens):
            return _BETWEEN_REPLIES
        before = reply.tokens[count - 1].ms if count > reply.first else 0
        return max(0.001, min(_LONGEST_WAIT, (reply.tokens[count].ms - before) / 1000))


def _push_changed(reply: Reply, index: int) -> bool:
    return reply.state_at(index).active() != reply.state_at(index - 1).active()
