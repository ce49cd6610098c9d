"""Run a model without the app, with progress on stderr."""

import json
import sys
from collections.abc import Iterable
from typing import TYPE_CHECKING

import msgspec

from steertui import stops
from steertui.directions.status import Status
from steertui.engine.events import STEERED, Event, ReplyStarted, TokenWritten
from steertui.engine.requests import Ask
from steertui.engine.state import Setting, Steering
from steertui.engine.transcript import Reply
from steertui.errors import UserError
from steertui.model.setup import Choice
from steertui.text import bar, printable

if TYPE_CHECKING:
    from steertui.model.load import Model


class Progress:
    """Names each stage once. On a terminal, a bar under it follows the share done."""

    def __init__(self) -> None:
        self._named: set[str] = set()
        self._drawn = False

    def __call__(self, doing: str, share: float | None = None) -> None:
        if doing not in self._named:
            self._named.add(doing)
            self.say(doing)
        if share is not None and sys.stderr.isatty():
            print(f"\r{bar(share, 30)} {share:4.0%}", end="", file=sys.stderr, flush=True)
            self._drawn = True

    def say(self, text: str) -> None:
        self.clear()
        print(printable(text), file=sys.stderr, flush=True)

    def clear(self) -> None:
        if self._drawn:
            print(f"\r{' ' * 36}\r", end="", file=sys.stderr, flush=True)
            self._drawn = False


def load(choice: Choice, progress: Progress) -> "Model":
    from steertui.engine.hooks import load_steerable

    try:
        return load_steerable(choice, progress)
    finally:
        progress.clear()


def print_json(value: object) -> None:
    # ASCII only, so that no control character of a reply reaches the terminal.
    print(json.dumps(msgspec.to_builtins(value)))


class Headless:
    """Writes replies on the calling thread, streaming the steered answer to stdout if asked to."""

    def __init__(self, choice: Choice, steering: Steering, progress: Progress, stream: bool) -> None:
        from steertui.studio.bench import Bench

        self._progress = progress
        self._stream = stream
        self._printed = [0, 0]
        self.bench: Bench = Bench(load(choice, progress), steering, self._show, self._report)

    def require(self, name: str, settings: Iterable[Setting] = ()) -> None:
        self.bench.library.require(name, settings)
        direction = self.bench.steering.state.directions[name]
        if not direction.calibrated:
            self._progress.say(
                f"{name} is provisional (layer {direction.layer}). `steertui directions build` calibrates it."
            )

    def write(self, ask: Ask, side_lanes: bool) -> Reply:
        """Without `side_lanes` they are cut when the steered lane ends. Ctrl+C stops the reply."""
        conversation = self.bench.conversation
        reply = conversation.start(ask)
        with stops.noted() as interrupted:  # So that a stop can't fall between logging a token and showing it.
            while conversation.busy and (side_lanes or reply.writing) and not interrupted():
                self.bench.step()
        conversation.end("stopped")
        if self._stream:
            print(flush=True)
        if interrupted():
            self._progress.say(f"Stopped. Session: {conversation.path}")
            raise KeyboardInterrupt
        return reply

    def _show(self, event: Event) -> None:
        if isinstance(event, ReplyStarted):
            self._printed = [0, 0]
        elif isinstance(event, TokenWritten) and self._stream:
            self._progress.clear()
            reply = self.bench.conversation.transcript.replies[-1]
            text = reply.text(STEERED)
            for number, (part, stream) in enumerate(zip(reply.parts(text), (sys.stderr, sys.stdout), strict=True)):
                if new := text[part][self._printed[number] :]:
                    print(printable(new), end="", file=stream, flush=True)
                    self._printed[number] += len(new)

    def _report(self, status: Status) -> None:
        if status.stage == "building":
            self._progress(f"Building {status.name}", status.share)
        elif status.stage == "failed" and self.bench.conversation.busy:
            self._progress.say(status.problem)
        elif status.stage == "failed":
            self._progress.clear()
            raise UserError(status.problem)
