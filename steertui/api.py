"""Use steertui from Python, as docs/python.md describes. Nothing else in the package is a public interface."""

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, TypeAlias, get_args

import msgspec
import numpy as np
from numpy.typing import NDArray

from steertui.common import environment
from steertui.common.errors import UserError, explain, unknown
from steertui.common.jobs import run_to_end
from steertui.engine import transcript
from steertui.engine.events import Count
from steertui.engine.lanes import STEERED
from steertui.engine.options import DEFAULTS, Options
from steertui.engine.requests import MessageRequest
from steertui.model.setup import Dtype, LoadOptions, Quantize
from steertui.sessions import index, reader
from steertui.steering.state import Setting, parse_wanted

if TYPE_CHECKING:
    from steertui.runtime.runtime import Runtime

__all__ = ["Direction", "Lane", "Model", "Reply", "UserError", "load", "read_session"]

Strengths: TypeAlias = Mapping[str, float | str]
StrPath: TypeAlias = str | os.PathLike[str]


@dataclass(frozen=True)
class Direction:
    name: str
    layer: int
    vector: NDArray[np.float32]
    class_gap: float
    range: tuple[float, float]
    verdict: str
    recommended: str | None = None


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


@contextmanager
def _as_user_errors() -> Iterator[None]:
    """Turn an OSError into a UserError, since a path that can't be read or written is bad input too."""
    try:
        yield
    except OSError as error:
        raise UserError(explain(error)) from error


class Model:
    def __init__(self, runtime: "Runtime") -> None:
        self._runtime, self._model = runtime, runtime.model
        self.layers, self.width = runtime.model.layer_count, runtime.model.hidden_size

    @_as_user_errors()
    def build(
        self, concept: StrPath, layer: int | str | None = None, calibrate: bool = True, rebuild: bool = False
    ) -> Direction:
        """Do what `steertui directions build` does. Without calibration it is quick, and the layer is provisional."""
        from steertui.directions import prepare, report
        from steertui.directions.concept_reader import find_concept

        calibrate, rebuild = _checked("calibrate", calibrate, bool), _checked("rebuild", rebuild, bool)
        if (layer is not None or rebuild) and not calibrate:
            raise UserError("Moving or rebuilding a direction calibrates it. Leave out calibrate=False.")
        parsed_concept, concept_text = find_concept(_path("concept", concept))
        layers = None if layer is None else str(layer)
        job = prepare.build_and_calibrate(self._model, parsed_concept, concept_text, layers, calibrate, rebuild)
        built = self._runtime.directions.install(parsed_concept, run_to_end(job))
        vector = np.frombuffer(built.vector, "<f4").copy()
        recommended = report.recommended_text(built)
        return Direction(built.name, built.layer, vector, built.class_gap, built.range, built.verdict, recommended)

    @_as_user_errors()
    def generate(
        self, prompt: str, strengths: Strengths | None = None, at: Mapping[int, Strengths] | None = None, **options: Any
    ) -> Reply:
        """Generate and log one reply in all its lanes. `at` moves faders just before the token of each index."""
        if unknown_options := options.keys() - set(Options.__struct_fields__):
            raise unknown("option", min(unknown_options), Options.__struct_fields__)
        fields = {field.name: field.type for field in msgspec.structs.fields(Options)}
        fields["lanes"] = str | list[str]
        chosen = DEFAULTS.changed(
            **{name: _checked(name, value, fields[name]) for name, value in options.items() if value is not None}
        )
        starting_settings = _settings("strengths", {} if strengths is None else strengths)
        moves = {}
        for token, move in _checked("at", {} if at is None else at, dict[Any, Any]).items():
            moves[_checked("a token in `at`", token, Count)] = _settings(f"at[{token}]", move)
        prompt, resolve = _checked("prompt", prompt, str), self._runtime.resolve
        request = MessageRequest(prompt, chosen, moves={token: resolve(move) for token, move in moves.items()})
        self._runtime.steering.set_all(resolve(starting_settings))
        self._runtime.prepare(request)
        self._runtime.open_session()
        with closing(self._runtime.conversation) as conversation:
            reply = self._runtime.generate(request)
            assert conversation.path
            return _reply(reply, conversation.path)

    @_as_user_errors()
    def capture(self, text: str, layers: Sequence[int] | None = None, prompt: str | None = None) -> NDArray[np.float32]:
        """Give the unsteered output of each layer at each of the text's tokens: [layers, tokens, hidden size]. With a
        `prompt`, the text is taken as the reply to it."""
        from steertui.model.activations import each_token

        chat = self._model.chat
        text, prompt = _checked("text", text, str), _checked("prompt", prompt, str | None)
        layers = list(range(self.layers)) if layers is None else _checked("layers", layers, list[int])
        if not all(0 <= layer < self.layers for layer in layers):
            raise UserError(f"This model has layers 0 to {self.layers - 1}.")
        prefix = chat.start_token() if prompt is None else chat.prompt(prompt) or chat.start_token()
        return run_to_end(each_token(self._model, (*prefix, *chat.encode(text)), layers))[:, len(prefix) :]

    def tokens(self, text: str) -> list[str]:
        """Split a text into the pieces that `capture` has a row for."""
        return [self._model.chat.piece(token) for token in self._model.chat.encode(_checked("text", text, str))]


@_as_user_errors()
def load(
    model: StrPath, device: str = "auto", dtype: Dtype = "auto", quantize: Quantize = "auto", context: int | None = None
) -> Model:
    for name, value, known in (("dtype", dtype, get_args(Dtype)), ("quantize", quantize, get_args(Quantize))):
        if not isinstance(value, str) or value not in known:
            raise unknown(name, str(value), known)
    name, device = _path("model", model), _checked("device", device, str)
    context = _checked("context", context, Annotated[int, msgspec.Meta(ge=16)] | None)
    environment.prepare()
    from steertui.runtime.runtime import Runtime
    from steertui.runtime.steerable_model import load_model

    return Model(Runtime(load_model(LoadOptions(name, device, dtype, quantize=quantize, context=context))))


@_as_user_errors()
def read_session(session: StrPath) -> list[Reply]:
    """Give the replies of a session: a file, or any name that `steertui replay` takes. No model is needed."""
    opened = reader.read(index.find(_path("session", session)))
    return [_reply(reply, opened.path) for reply in opened.transcript.replies]


def _checked(name: str, value: object, kind: Any) -> Any:
    """Give an argument as a plain value of the type that it should have. NumPy's numbers and arrays will do."""
    if isinstance(value, np.generic | np.ndarray):
        value = value.tolist()
    elif isinstance(value, list | tuple | range):
        value = [item.item() if isinstance(item, np.generic) else item for item in value]
    try:
        if isinstance(value, str):
            value.encode()
        return msgspec.convert(value, kind)
    except (msgspec.ValidationError, UnicodeEncodeError) as error:
        raise UserError(f"Bad value for {name}: {error}.") from None


def _path(name: str, value: object) -> str:
    path = os.fspath(value) if isinstance(value, os.PathLike) else value
    if not isinstance(path, str) or not path.strip() or "\0" in path:
        raise UserError(f"Bad value for {name}: give a name or a path, not {value!r}.")
    return path


def _settings(name: str, strengths: object) -> dict[str, Setting | None]:
    given = _checked(name, strengths, dict[str, Any])
    return {fader.strip().lower(): parse_wanted(str(setting)) for fader, setting in given.items()}


def _reply(reply: transcript.Reply, session: Path) -> Reply:
    lanes = {}
    for number, lane in enumerate(reply.started.lanes):
        thinking, answer = reply.thinking_and_answer(number)
        lanes[str(lane)] = Lane(answer, thinking, list(reply.ids[number]), reply.endings[number])
    schedule: dict[int, dict[str, float | str]] = {}
    for token, state in reply.schedule:
        active = state.active().items()
        schedule[token] = {name: setting.value if setting.mode == "add" else str(setting) for name, setting in active}
    readings = map(reply.reading, range(len(reply.ids[STEERED])))
    divergence = [reading.divergence if reading else None for reading in readings]
    return Reply(session, reply.started.message, reply.started.parent, lanes, schedule, divergence)
