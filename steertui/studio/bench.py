"""A loaded model with its directions and its current session."""

from collections.abc import Callable
from pathlib import Path

from steertui.directions.library import Library
from steertui.directions.status import Status
from steertui.engine.events import Event
from steertui.engine.state import Steering
from steertui.model.load import Model
from steertui.studio.conversation import Conversation


class Bench:
    def __init__(
        self,
        model: Model,
        steering: Steering,
        show: Callable[[Event], None],
        report: Callable[[Status], None],
        hurry: bool = False,
    ) -> None:
        self.model = model
        self.steering = steering
        self._show = show
        self.library = Library(model, steering, report, hurry)
        self.conversation = Conversation(model, steering, show)

    def step(self) -> float | None:
        """One forward pass for the reply. A fader that was set before it was built is built first, so that
        its change too takes effect at the next token."""
        self.conversation.make_due_moves()
        if self.conversation.transcript.replies[-1].writing and (name := self.library.needed()):
            self.library.step(name)
            return None
        return self.conversation.step()

    def switch(self, resume: Path | None) -> None:
        self.conversation.close()
        self.conversation = Conversation(self.model, self.steering, self._show)
        if resume:  # If this fails, the empty session above stays.
            self.conversation = Conversation(self.model, self.steering, self._show, resume)
