"""steertui from Python. docs/python.md describes it. Nothing else in the package is a public interface."""

import os
from collections.abc import Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias, get_args

import numpy as np
from numpy.typing import NDArray

from steertui import environment
from steertui.directions.status import Status
from steertui.engine import transcript
from steertui.engine.events import STEERED
from steertui.engine.options import Options
from steertui.engine.requests import Ask
from steertui.engine.state import Steering, parse_settings
from steertui.errors import UserError, unknown
from steertui.model.setup import Choice, Dtype, Quantize
from steertui.sessions import reader, shelf
from steertui.work import finish

if TYPE_CHECKING:
    from steertui.model import load as loading

__all__ = ["Direction", "Lane", "Model", "Reply", "UserError", "load", "read_session"]

Strengths: TypeAlias = Mapping[str, float | str]


@dataclass(frozen=True)
class Direction:
    name: str
    layer: int
    vector: NDArray[np.float32]
    class_gap: float
    range: tuple[float, float]
    verdict: str


@dataclass(frozen=True)
class Lane:
    text: str
    thinking: str
    token_ids: list[int]
    ending: str | None


@dataclass(frozen=True)
class Reply:
    session: Path
    message: str
    parent: int | None
    lanes: dict[str, Lane]
    schedule: dict[int, dict[str, float | str]]
    divergence: list[float | None]


class Model:
    def __init__(self, loaded: "loading.Model") -> None:
        from steertui.directions.library import Library

        self._model, self._steering = loaded, Steering()
        self._library = Library(loaded, self._steering, _raise_failure, hurry=False)
        self.layers, self.width = len(loaded.layers), loaded.width

    def build(
        self, concept: str | os.PathLike[str], layer: int | str | None = None, calibrate: bool = True
    ) -> Direction:
        """As `steertui directions build`. Without calibration it is quick, and sits at its provisional layer."""
        from steertui.directions import prepare
        from steertui.directions.source import find_concept

        if layer is not None and not calibrate:
            raise UserError("A direction is moved to a layer by calibrating it there. Leave out calibrate=False.")
        wanted, text = find_concept(os.fspath(concept))
        layers = None if layer is None else str(layer)
        found = finish(prepare.whole(self._model, wanted, text, layers, calibrate)).direction()
        self._steering.update(lambda state: state.with_direction(found))
        vector = np.frombuffer(found.vector, "<f4").copy()
        return Direction(found.name, found.layer, vector, found.class_gap, found.range, found.verdict)

    def generate(
        self, prompt: str, strengths: Strengths | None = None, at: Mapping[int, Strengths] | None = None, **options: Any
    ) -> Reply:
        """Write and log one reply in all three lanes. `at` moves faders just before the token of each index."""
        from steertui.studio.conversation import Conversation

        if strange := options.keys() - set(Options.__struct_fields__):
            raise unknown("option", min(strange), Options.__struct_fields__)
        if options.get("scope", "all") not in ("generated", "all") or not all(
            type(it) is int and it >= 0 for it in at or ()
        ):
            raise UserError("`scope` is 'generated' or 'all', and the keys of `at` are tokens, counted from 0.")
        first, moves = parse_settings(strengths or {}), {token: parse_settings(it) for token, it in (at or {}).items()}
        for name in dict.fromkeys(name for it in (first, *moves.values()) for name in it):
            self._library.require(name)
        self._steering.set_all(first)
        with closing(Conversation(self._model, self._steering, lambda event: None)) as conversation:
            reply = conversation.start(Ask(prompt, Options(**options), moves=moves))
            while conversation.busy:
                conversation.step()
            assert conversation.path
            return _reply(reply, conversation.path)

    def capture(self, text: str, layers: Sequence[int] | None = None, prompt: str | None = None) -> NDArray[np.float32]:
        """The unsteered output of each layer at each of the text's tokens: [layers, tokens, width]. With a
        `prompt`, the text is read as the reply to it."""
        from steertui.model.capture import each_token

        chat, layers = self._model.chat, range(self.layers) if layers is None else layers
        if not all(0 <= it < self.layers for it in layers):
            raise UserError(f"This model has layers 0 to {self.layers - 1}.")
        before = chat.opening() if prompt is None else chat.prompt(prompt)
        return finish(each_token(self._model, (*before, *chat.encode(text)), layers))[:, len(before) :]

    def tokens(self, text: str) -> list[str]:
        """The pieces that `capture` has a row for."""
        return [self._model.chat.piece(it) for it in self._model.chat.encode(text)]


def load(
    model: str | os.PathLike[str],
    device: str = "auto",
    dtype: Dtype = "auto",
    quantize: Quantize = "auto",
    context: int | None = None,
) -> Model:
    for name, value, known in (("dtype", dtype, get_args(Dtype)), ("quantize", quantize, get_args(Quantize))):
        if value not in known:
            raise unknown(name, str(value), known)
    environment.prepare()
    from steertui.engine.hooks import load_steerable

    return Model(load_steerable(Choice(os.fspath(model), device, dtype, quantize=quantize, context=context)))


def read_session(session: str | os.PathLike[str]) -> list[Reply]:
    """A file, or any name that `steertui replay` takes. It needs no model."""
    opened = reader.read(shelf.find(os.fspath(session)))
    return [_reply(it, opened.path) for it in opened.transcript.replies]


def _raise_failure(status: Status) -> None:
    if status.stage == "failed":
        raise UserError(status.problem)


def _reply(reply: transcript.Reply, session: Path) -> Reply:
    lanes = {}
    for lane, about in enumerate(reply.started.lanes):
        thinking, answer = reply.thinking_and_answer(lane)
        lanes[str(about)] = Lane(answer, thinking, list(reply.ids[lane]), reply.endings[lane])
    schedule: dict[int, dict[str, float | str]] = {
        index: {name: it.value if it.mode == "add" else str(it) for name, it in state.active().items()}
        for index, state in reply.schedule
    }
    readings = map(reply.reading, range(len(reply.ids[STEERED])))
    divergence = [it.divergence if it else None for it in readings]
    return Reply(session, reply.started.message, reply.started.parent, lanes, schedule, divergence)
