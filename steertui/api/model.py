"""A loaded model, as the Python interface gives it."""

from collections.abc import Mapping, Sequence
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal, get_args

import msgspec
import numpy as np
from numpy.typing import NDArray

from steertui.api.arguments import (
    Strengths,
    StrPath,
    as_user_errors,
    checked,
    checked_array,
    checked_moves,
    checked_options,
    checked_path,
    checked_rows,
    checked_settings,
    checked_texts,
)
from steertui.api.results import Direction, Reply, reply_of
from steertui.common import environment
from steertui.common.errors import UserError, unknown
from steertui.common.jobs import run_to_end
from steertui.engine.options import DEFAULTS, Options
from steertui.engine.requests import MessageRequest
from steertui.model.setup import Dtype, LoadOptions, Quantize

if TYPE_CHECKING:
    from steertui.concepts.concept import Concept
    from steertui.directions.storage.stored_direction import StoredDirection
    from steertui.runtime.runtime import Runtime

Records = list[dict[str, Any]]
"""Rows that `pandas.DataFrame` takes as they are."""


class Model:
    def __init__(self, runtime: "Runtime") -> None:
        self._runtime, self._model = runtime, runtime.model
        self.layers, self.width = runtime.model.layer_count, runtime.model.hidden_size

    @as_user_errors()
    def build(
        self,
        concept: StrPath | Any,
        layer: int | str | None = None,
        calibrate: bool = True,
        rebuild: bool = False,
        *,
        name: str | None = None,
        negative: StrPath | None = None,
        columns: str = "",
        sample: int | str | None = None,
        tokens: str | None = None,
        method: str | None = None,
    ) -> Direction:
        """Do what `steertui directions build` does, from a name, a file, or rows such as a data frame's. Without
        calibration it is quick, and the layer is provisional."""
        from steertui.concepts import concept_reader
        from steertui.directions import prepare

        calibrate, rebuild = checked("calibrate", calibrate, bool), checked("rebuild", rebuild, bool)
        if (layer is not None or rebuild) and not calibrate:
            raise UserError("Moving or rebuilding a direction calibrates it. Leave out calibrate=False.")
        other_file = None if negative is None else Path(checked_path("negative", negative))
        name, columns = checked("name", name, str | None), checked("columns", columns, str)
        choices = concept_reader.Choices(name, other_file, columns, sample, tokens, method)
        if _is_rows(concept):
            parsed, text = concept_reader.from_rows("the data", iter(checked_rows("concept", concept)), choices)
        else:
            parsed, text = concept_reader.find_concept(checked_path("concept", concept), choices=choices)
        layers = None if layer is None else str(layer)
        job = prepare.build_and_calibrate(self._model, parsed, text, layers, calibrate, rebuild)
        return self._install(parsed, run_to_end(job))

    @as_user_errors()
    def add_direction(
        self, name: str, vector: Any, layer: int | str | None = None, calibrate: bool = False
    ) -> Direction:
        """Do what `steertui directions import` does with an array: one vector, a row for each layer, or a dictionary
        of vectors by layer. Strength 1 is the vector as given."""
        from steertui.directions import prepare
        from steertui.directions.exchange import imports
        from steertui.directions.exchange.vector_files import Vectors
        from steertui.directions.storage.stored_direction import Origin

        name = imports.unused_name(checked("name", name, str))
        by_key = vector if isinstance(vector, Mapping) else {"": vector}
        vectors = Vectors("The vector", {str(key): checked_array("vector", array) for key, array in by_key.items()}, {})
        pushes = vectors.pushes_by_layer(self.layers, self.width, None if layer is None else str(layer))
        imported = imports.ImportedVector(name, Origin("import", "an array"), pushes)
        stored = run_to_end(imports.store_import(self._model, imported))
        concept = stored.concept()
        if checked("calibrate", calibrate, bool):
            stored = run_to_end(prepare.calibrate_and_store(self._model, concept, stored))
        return self._install(concept, stored)

    @as_user_errors()
    def generate(
        self, prompt: str, strengths: Strengths | None = None, at: Mapping[int, Strengths] | None = None, **options: Any
    ) -> Reply:
        """Generate and log one reply in all its lanes. `at` moves faders just before the token of each index."""
        request = self._request(checked("prompt", prompt, str), strengths, at, checked_options(DEFAULTS, options))
        self._runtime.open_session()
        with closing(self._runtime.conversation) as conversation:
            reply = self._runtime.generate(request)
            assert conversation.path
            return reply_of(reply, conversation.path)

    @as_user_errors()
    def generate_many(
        self,
        prompts: Sequence[str],
        strengths: Strengths | None = None,
        at: Mapping[int, Strengths] | None = None,
        **options: Any,
    ) -> Records:
        """List a record for each lane of each prompt, as `generate --prompts` writes them. No session is logged."""
        from steertui.inputs.prompt_files import Prompt
        from steertui.runtime.prompt_tables.prompt_table import PromptTable

        rows = [Prompt((prompt,)) for prompt in checked_texts("prompts", prompts)]
        table = PromptTable(self._runtime, rows, self._request("", strengths, at, checked_options(DEFAULTS, options)))
        for _ in table.generate():
            pass
        return table.records()

    @as_user_errors()
    def score(
        self,
        prompts: Sequence[str],
        answers: Sequence[Sequence[str]],
        strengths: Strengths | None = None,
        **options: Any,
    ) -> Records:
        """List the log-probability of each of a prompt's answers in the steered, control and plain lanes. `answers`
        has a list for each prompt."""
        from steertui.evaluate.answer_scores import score_answers

        prompts = checked_texts("prompts", prompts)
        answers = [checked_texts("answers", some) for some in checked("answers", answers, list[Any])]
        if len(answers) != len(prompts):
            raise UserError(f"There are {len(prompts)} prompts, but {len(answers)} lists of answers.")
        request = self._request("", strengths, None, _scoring_options(options))
        return run_to_end(score_answers(self._model, self._runtime.steering.state, prompts, answers, request.options))

    @as_user_errors()
    def sweep(
        self,
        name: str,
        data: StrPath | Any,
        layers: Sequence[int] | str | None = None,
        strengths: Sequence[float] = (-2, -1, 0, 1, 2),
        *,
        columns: str = "",
        sample: int | str | None = None,
        **options: Any,
    ) -> Records:
        """List the cells of `steertui sweep`, for a file or for rows such as a data frame's."""
        from steertui.evaluate import sweep
        from steertui.inputs.table_formats import file_source, rows_source
        from steertui.inputs.tables import parse_sample

        name, chosen = checked("name", name, str).strip().lower(), _scoring_options(options)
        values = sweep.parse_strengths(",".join(map(str, checked("strengths", strengths, list[float]))))
        typed = checked("layers", layers, str | list[int] | None)
        columns, most = checked("columns", columns, str), parse_sample(sample, sweep.SAMPLE)
        if _is_rows(data):
            source = rows_source("the data", checked_rows("data", data))
        else:
            source = file_source(Path(checked_path("data", data)))
        pairs = sweep.read_pairs(source, columns, most, chosen.raw)
        self._runtime.directions.require(name)
        concept, stored = self._runtime.directions.concept_and_stored(name)
        typed = ",".join(map(str, typed)) if isinstance(typed, list) else typed
        result = run_to_end(sweep.sweep(self._model, concept, stored, pairs, typed, values, chosen))
        return [cell.record() for cell in result.cells]

    @as_user_errors()
    def capture(self, text: str, layers: Sequence[int] | None = None, prompt: str | None = None) -> NDArray[np.float32]:
        """Find the unsteered output of each layer at each of the text's tokens: [layers, tokens, hidden size]. With a
        `prompt`, the text is taken as the reply to it."""
        from steertui.model.activations import each_token

        chat = self._model.chat
        text, prompt = checked("text", text, str), checked("prompt", prompt, str | None)
        prefix = chat.start_token() if prompt is None else chat.prompt(prompt) or chat.start_token()
        job = each_token(self._model, (*prefix, *chat.encode(text)), self._layers(layers))
        return run_to_end(job)[:, len(prefix) :]

    @as_user_errors()
    def capture_many(
        self,
        texts: Sequence[str],
        layers: Sequence[int] | None = None,
        prompts: Sequence[str] | None = None,
        tokens: Literal["mean", "last"] = "mean",
    ) -> NDArray[np.float32]:
        """Compute the mean of `capture` over each text's tokens, or its last token: [texts, layers, hidden size]."""
        from steertui.model.activations import Example, capture

        chat, texts, layers = self._model.chat, checked_texts("texts", texts), self._layers(layers)
        contexts: list[tuple[int, ...]] = [chat.start_token()] * len(texts)
        if prompts is not None:
            contexts = [chat.prompt(prompt) or chat.start_token() for prompt in checked_texts("prompts", prompts)]
        if len(contexts) != len(texts):
            raise UserError(f"There are {len(texts)} texts, but {len(contexts)} prompts.")
        only_last, examples = checked("tokens", tokens, Literal["mean", "last"]) == "last", []
        for number, (context, text) in enumerate(zip(contexts, texts, strict=True)):
            ids = (*context, *chat.encode(text))
            if not len(context) < len(ids) <= self._model.context:
                raise UserError(f"texts[{number}] must have a token, and fit the context of {self._model.context:,}.")
            cut = len(ids) - 1 if only_last else len(context)
            examples.append(Example(ids[:cut], ids[cut:]))
        result = np.empty((len(texts), len(layers), self.width), np.float32)
        for finished in capture(self._model, examples, max(self._model.chunk, 512)):
            for number, means in finished.items():
                result[number] = means[layers]
        return result

    def tokens(self, text: str) -> list[str]:
        """Split a text into the pieces that `capture` has a row for."""
        return [self._model.chat.piece(token) for token in self._model.chat.encode(checked("text", text, str))]

    def _layers(self, layers: Sequence[int] | None) -> list[int]:
        chosen: list[int] = list(range(self.layers)) if layers is None else checked("layers", layers, list[int])
        if not all(0 <= layer < self.layers for layer in chosen):
            raise UserError(f"This model has layers 0 to {self.layers - 1}.")
        return chosen

    def _request(self, prompt: str, strengths: Strengths | None, at: object, options: Options) -> MessageRequest:
        """Set the faders, and build every direction that the request needs."""
        starting_settings, moves = (
            checked_settings("strengths", {} if strengths is None else strengths),
            checked_moves(at),
        )
        resolve = self._runtime.resolve
        request = MessageRequest(prompt, options, moves={token: resolve(move) for token, move in moves.items()})
        self._runtime.steering.set_all(resolve(starting_settings))
        self._runtime.prepare(request)
        return request

    def _install(self, concept: "Concept", stored: "StoredDirection") -> Direction:
        from steertui.directions.reports.report import recommended_text

        built = self._runtime.directions.install(concept, stored)
        vector = np.frombuffer(built.vector, "<f4").copy()
        return Direction(
            built.name, built.layer, vector, built.class_gap, built.range, built.verdict, recommended_text(built)
        )


def _is_rows(value: object) -> bool:
    return isinstance(value, list | tuple) or hasattr(value, "columns")


def _scoring_options(given: Mapping[str, object]) -> Options:
    known = ("system", "scope", "raw", "prefill", "positions", "seed")
    if unknown_options := given.keys() - set(known):
        raise unknown("option", min(unknown_options), known)
    return checked_options(Options(scope="last" if given.get("positions") is None else "generated"), given)


@as_user_errors()
def load(
    model: StrPath, device: str = "auto", dtype: Dtype = "auto", quantize: Quantize = "auto", context: int | None = None
) -> Model:
    for name, value, known in (("dtype", dtype, get_args(Dtype)), ("quantize", quantize, get_args(Quantize))):
        if not isinstance(value, str) or value not in known:
            raise unknown(name, str(value), known)
    name, device = checked_path("model", model), checked("device", device, str)
    context = checked("context", context, Annotated[int, msgspec.Meta(ge=16)] | None)
    environment.prepare()
    from steertui.runtime.runtime import Runtime
    from steertui.runtime.steerable_model import load_model

    return Model(Runtime(load_model(LoadOptions(name, device, dtype, quantize=quantize, context=context))))
