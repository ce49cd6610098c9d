"""Join a loaded model, its faders and its open session. The app, the commands, the server and `api` all use this."""

from collections.abc import Callable, Mapping
from pathlib import Path

from steertui.common.errors import UserError
from steertui.directions.manager import DirectionManager
from steertui.directions.status import BuildStatus
from steertui.engine.record.events import Event
from steertui.engine.record.transcript import Reply
from steertui.engine.requests import MessageRequest
from steertui.model.model import Model
from steertui.runtime.conversation import Conversation
from steertui.steering.state import Setting, Steering, recommended_setting


def raise_failure(status: BuildStatus) -> None:
    if status.stage == "failed":
        raise UserError(status.problem)


class Runtime:
    """A runtime works on the caller's thread. `Service` gives it a thread of its own."""

    def __init__(
        self,
        model: Model,
        steering: Steering | None = None,
        on_event: Callable[[Event], None] = lambda event: None,
        on_status: Callable[[BuildStatus], None] = raise_failure,
        hurry: bool = False,
    ) -> None:
        """With `hurry`, a slow build gives its fader a first direction before it has seen every pair."""
        self.model = model
        self.steering = steering or Steering()
        self._on_event = on_event
        self.directions = DirectionManager(model, self.steering, on_status, hurry)
        self.conversation = Conversation(model, self.steering, on_event)

    def prepare(self, request: MessageRequest) -> list[str]:
        """Build the direction of every fader that is set, or that the request will move. Give their names."""
        settings: dict[str, list[Setting]] = {}
        for move in (self.steering.state.settings, *request.moves.values()):
            for name, setting in move.items():
                settings.setdefault(name, []).append(setting)
                if setting.meter:
                    settings.setdefault(setting.meter, [])
        for name, needed in settings.items():
            self.directions.require(name, needed)
        return list(settings)

    def resolve(self, wanted: Mapping[str, Setting | None]) -> dict[str, Setting]:
        """Put a fader's recommended setting in the place of None. If it isn't calibrated yet, that comes first."""
        return {
            name: setting or recommended_setting(self.directions.require_calibrated(name))
            for name, setting in wanted.items()
        }

    def generate(
        self, request: MessageRequest, side_lanes: bool = True, stopped: Callable[[], bool] = lambda: False
    ) -> Reply:
        """Generate and log a whole reply. Without `side_lanes`, those are cut when the steered lane ends."""
        reply = self.conversation.start(request)
        while self.conversation.busy and (side_lanes or reply.generating) and not stopped():
            self.step()
        self.conversation.end("stopped")
        return reply

    def step(self) -> float | None:
        """Run one forward pass for the reply. During its prefill, return the progress of that.

        A fader that was set before it was built is built first, so that its change too takes effect at the next token.
        """
        self.conversation.make_due_moves()
        if self.conversation.transcript.replies[-1].generating and (name := self.directions.blocking_fader()):
            self.directions.step(name)
            return None
        return self.conversation.step()

    def open_session(self, resume: Path | None = None, after: int = -1) -> None:
        """Close the open session, and start a new one or go on with an old one, `after` the reply of this number."""
        self.conversation.close()
        self.conversation = Conversation(self.model, self.steering, self._on_event)
        if resume:  # If this fails, the empty session above stays.
            resumed = Conversation(self.model, self.steering, self._on_event, resume)
            # A log with vectors of two lengths would no longer open. A float32 has 4 bytes.
            if any(len(old.vector) != 4 * self.model.hidden_size for old in resumed.transcript.directions.values()):
                resumed.close()
                raise UserError("That session was written by a model of another size, so a new chat starts instead.")
            self.conversation, last = resumed, resumed.transcript.replies[after]
            if last.started.setup.revision == self.model.setup.revision:
                self.directions.resume(last.state_at(len(last.tokens)))
