"""Run a model without the app, with progress on stderr."""

import json
import sys
from collections.abc import Iterable
from typing import TYPE_CHECKING

import msgspec
from rich.console import Console
from rich.control import Control
from rich.progress_bar import ProgressBar
from rich.segment import ControlType

from steertui.common import signals
from steertui.common.errors import UserError
from steertui.common.text import printable
from steertui.directions.status import BuildStatus
from steertui.engine.lanes import STEERED
from steertui.engine.record.events import Event, LaneEnded, ReplyStarted, TokenGenerated
from steertui.engine.record.transcript import Reply
from steertui.engine.requests import MessageRequest
from steertui.model.setup import LoadOptions
from steertui.steering.state import Steering

if TYPE_CHECKING:
    from steertui.model.model import Model


class Progress:
    """Names each stage once. On a terminal, a bar under it follows the progress.

    Rich's live display isn't used: it hides the cursor, which a process that is killed would leave hidden.
    """

    def __init__(self) -> None:
        self._stages_named: set[str] = set()
        self._console = Console(stderr=True, highlight=False)
        self._bar_drawn = False

    def __call__(self, doing: str, progress: float | None = None) -> None:
        if doing not in self._stages_named:
            self._stages_named.add(doing)
            self.say(doing)
        if progress is not None and sys.stderr.isatty() and not self._console.is_dumb_terminal:
            with self._console:  # This writes the line in one piece, so it doesn't flicker.
                self.clear()
                self._console.print(ProgressBar(1, progress, width=30), f" {progress:4.0%}", end="")
            self._bar_drawn = True

    def say(self, text: str) -> None:
        self.clear()
        print(printable(text), file=sys.stderr, flush=True)

    def clear(self) -> None:
        if self._bar_drawn:
            self._console.control(Control(ControlType.CARRIAGE_RETURN, (ControlType.ERASE_IN_LINE, 2)))
            self._bar_drawn = False


def load(load_options: LoadOptions, progress: Progress) -> "Model":
    from steertui.runtime.steerable_model import load_model

    try:
        return load_model(load_options, progress)
    finally:
        progress.clear()


def print_json(value: object) -> None:
    # ASCII only, so that no control character of a reply reaches the terminal.
    print(json.dumps(msgspec.to_builtins(value)))


class ReplyPrinter:
    """Loads a runtime, and prints what it does. With `stream`, the steered answer goes to stdout as it is generated."""

    def __init__(self, options: LoadOptions, steering: Steering, progress: Progress, stream: bool) -> None:
        from steertui.runtime.runtime import Runtime

        self._progress, self._stream = progress, stream
        self._printed = [0, 0]  # The characters printed so far of the thinking, and of the answer.
        self.runtime: Runtime = Runtime(load(options, progress), steering, self._show, self._report)

    def prepare(self, names: Iterable[str]) -> None:
        """Build these faders' directions, and say which of them aren't calibrated."""
        for name in dict.fromkeys(names):
            self.runtime.directions.require(name)
            direction = self.runtime.steering.state.directions[name]
            if not direction.calibrated:
                advice = "`steertui directions build` calibrates it."
                self._progress.say(f"{name} is provisional (layer {direction.layer}). {advice}")
        self._progress.clear()

    def generate(self, request: MessageRequest, side_lanes: bool) -> Reply:
        """Generate a reply. Ctrl+C stops it only between tokens, never between logging a token and showing it."""
        with signals.deferred() as interrupted:
            reply = self.runtime.generate(request, side_lanes, interrupted)
        if self._stream:
            print(flush=True)
        if interrupted():
            self._progress.say(f"Stopped. Session: {self.runtime.conversation.path}")
            raise KeyboardInterrupt
        return reply

    def _show(self, event: Event) -> None:
        if isinstance(event, ReplyStarted):
            self._printed = [0, 0]
            if self._stream:
                print(printable(event.options.prefill), end="", flush=True)
        elif isinstance(event, TokenGenerated | LaneEnded) and self._stream:
            self._progress.clear()
            reply = self.runtime.conversation.transcript.replies[-1]
            text = reply.text(STEERED)
            thinking, answer = reply.parts(text, growing=not reply.endings[STEERED])
            for number, (part, stream) in enumerate([(thinking, sys.stderr), (answer, sys.stdout)]):
                if new := text[part][self._printed[number] :]:
                    print(printable(new), end="", file=stream, flush=True)
                    self._printed[number] += len(new)

    def _report(self, status: BuildStatus) -> None:
        if status.stage in ("building", "calibrating"):
            self._progress(f"{status.stage.capitalize()} {status.name}", status.progress)
        elif status.stage == "failed" and self.runtime.conversation.busy:
            self._progress.say(status.problem)
        elif status.stage == "failed":
            self._progress.clear()
            raise UserError(status.problem)
