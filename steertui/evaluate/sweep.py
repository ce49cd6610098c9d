"""Measure the probability of the positive answer by layer and strength, beside a random control."""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Any, cast

import numpy as np
from scipy.special import expit

from steertui.common import notices
from steertui.common.errors import UserError
from steertui.common.jobs import Job, subjob
from steertui.common.text import counted
from steertui.concepts import contrast_files
from steertui.concepts.concept import Concept, Pair
from steertui.concepts.concept_reader import validated
from steertui.concepts.contrast_files import Tree
from steertui.concepts.prompt_sets import normalised
from steertui.directions.storage.stored_direction import StoredDirection
from steertui.engine.likelihood import AnswerScorer, answer_tokens
from steertui.engine.options import Options
from steertui.engine.prompts import prompt_of
from steertui.inputs.table_formats import Source
from steertui.model.model import Model
from steertui.scoring.statistics import Estimate, difference, estimate
from steertui.steering.direction import parse_layers
from steertui.steering.pushes import Push, control, steered
from steertui.steering.state import Setting, SteeringState, parse_strength

SAMPLE = 200
"""The rows that a sweep takes of a larger file, unless the user asks for another number."""
_MOST_STRENGTHS = 50
_NEUTRAL_PROMPT = "Write a sentence or two about an ordinary thing."
_NEUTRAL_TEXTS = (
    "A kettle heats water with a metal coil at its base, and switches itself off when steam reaches a sensor.",
    "The number 12 bus leaves the station every twenty minutes and takes about half an hour to reach the hospital.",
    "Oak trees grow slowly. Their wood is used for floors, barrels and furniture in many parts of Europe.",
)
"""These are model-written."""


@dataclass(frozen=True)
class Cell:
    layer: int
    strength: float
    steered: Estimate
    control: Estimate
    over_control: Estimate
    """The first two are the positive answer's mean relative probability, and this is their paired difference."""
    loss: float
    control_loss: float
    """The mean loss on neutral text, in nats for each token."""

    def record(self) -> dict[str, float]:
        record: dict[str, float] = {"layer": self.layer, "strength": self.strength}
        for name in ("steered", "control", "over_control"):
            figure: Estimate = getattr(self, name)
            record |= {name: figure.mean, f"{name}_low": figure.low, f"{name}_high": figure.high}
        return record | {"loss": self.loss, "control_loss": self.control_loss}


@dataclass(frozen=True)
class ProbabilitySweep:
    name: str
    rows: int
    plain: Estimate
    plain_loss: float
    answered: float
    """The mean probability that the plain model gives the two answers together."""
    cells: tuple[Cell, ...]


def parse_strengths(typed: str) -> list[float]:
    strengths = sorted({parse_strength(part) + 0.0 for part in typed.split(",")})
    if len(strengths) > _MOST_STRENGTHS:
        raise UserError(f"A sweep takes {_MOST_STRENGTHS} strengths at most.")
    return strengths


def read_pairs(source: Source, columns: str, sample: int | None, raw: bool) -> list[Pair]:
    """Read the questions, each with its two answers. With `raw`, a question keeps its outer white space."""

    def pairs_of(contrast: Tree) -> list[Pair]:
        pairs = validated(source.name, {"name": "data"} | contrast).pairs
        if not pairs or any(pair.negative_context for pair in pairs):
            raise UserError(
                f"A sweep needs one question with two answers in each row, and {source.name} has something else. If a "
                "column holds the question, call it `prompt`."
            )
        rows = zip(pairs, cast(list[dict[str, Any]], contrast["pairs"]), strict=True)
        return [pair.model_copy(update={"prompt": row["prompt"]}) for pair, row in rows]

    return contrast_files.read(source, pairs_of, columns, sample, "test", raw)


def sweep(
    model: Model,
    concept: Concept,
    stored: StoredDirection,
    pairs: Sequence[Pair],
    typed_layers: str | None,
    strengths: Sequence[float],
    options: Options,
) -> Job[ProbabilitySweep]:
    """Without `typed_layers`, sweep the fader as it stands. Otherwise push at each of those layers by itself."""
    name, layers = stored.provenance.name, [stored.direction().layer]
    if typed_layers is not None:
        stored, layers = stored.at_one_layer(), _layers(stored, typed_layers)
    built_from = set(map(normalised, concept.building_prompts()))
    if seen := sum(normalised(pair.prompt) in built_from for pair in pairs):
        notices.show(
            f"{name} was built from {counted(seen, 'question')} of these {len(pairs):,}. They are not held out."
        )
    places = [(layer, strength) for layer in layers for strength in strengths if strength]
    states = [SteeringState.of(stored.direction(layer), Setting(strength)) for layer, strength in places]
    pushed = [(state, steered(state)) for state in states]

    def pushes(seed: int) -> list[list[Push]]:
        """List no push, and then each place's with its control. Every row has a random direction of its own."""
        return [[{}], *([push, control(state, options.seed + seed, push)] for state, push in pushed)]

    prompts = [
        prompt_of(model.chat, options.changed(system=pair.system or None), pair.prompt, pair.history) for pair in pairs
    ]
    scorer, scores = AnswerScorer(model, options, prompts), []
    total = len(pairs) + 2 * len(_NEUTRAL_TEXTS)
    for number, (pair, prompt) in enumerate(zip(pairs, prompts, strict=True)):
        answers = [answer_tokens(model, options, answer, pair.prompt) for answer in (pair.positive, pair.negative)]
        job = scorer.score(prompt, answers, pushes(number))
        scores.append((yield from subjob(job, number / total, (number + 1) / total)))
    losses = yield from subjob(
        _neutral_losses(model, options, [*map(pushes, range(len(_NEUTRAL_TEXTS)))]), len(pairs) / total, 1
    )
    log_probabilities = np.stack(scores)  # [rows, pushes, answers]
    if np.isnan(log_probabilities).any():
        raise UserError("The model's output overflowed to NaN. Lower the strengths, or try --dtype float32.")
    probabilities = expit(log_probabilities[..., 0] - log_probabilities[..., 1]).T.tolist()
    cells = []
    for layer in layers:
        for strength in strengths:
            own = 1 + 2 * places.index((layer, strength)) if strength else 0
            random = own + 1 if strength else 0
            over_control = (
                difference(probabilities[own], probabilities[random]) if strength else Estimate(0.0, 0.0, 0.0)
            )
            cells.append(
                Cell(
                    layer,
                    strength,
                    estimate(probabilities[own]),
                    estimate(probabilities[random]),
                    over_control,
                    losses[own],
                    losses[random],
                )
            )
    answered = fmean(np.exp(log_probabilities[:, 0]).sum(-1))
    return ProbabilitySweep(name, len(pairs), estimate(probabilities[0]), losses[0], answered, tuple(cells))


def _layers(stored: StoredDirection, typed: str) -> list[int]:
    present = np.flatnonzero(stored.by_layer.class_gap).tolist()
    if typed.strip().lower() == "all":
        return list(present)
    layers = parse_layers(typed, len(stored.by_layer.vectors), "--layers")
    if lacking := [layer for layer in layers if layer not in present]:
        has = ", ".join(map(str, present))
        raise UserError(f"{stored.provenance.name} has no vector for layer {lacking[0]}. It has {has}.")
    return list(layers)


def _neutral_losses(model: Model, options: Options, pushes: Sequence[Sequence[Sequence[Push]]]) -> Job[list[float]]:
    """Read each neutral text as a reply, with all its tokens pushed. `pushes` has those for each text."""
    options = Options(scope="last", raw=options.raw)
    prompt = prompt_of(model.chat, options, _NEUTRAL_PROMPT)
    room = max(1, model.context - len(prompt))
    texts = [answer_tokens(model, options, text)[:room] for text in _NEUTRAL_TEXTS]
    scorer, sums = AnswerScorer(model, options, [prompt]), []
    for number, text in enumerate(texts):
        job = scorer.score(prompt, [text], pushes[number])
        sums.append((yield from subjob(job, number / len(texts), (number + 1) / len(texts)))[:, 0])
    return list((-np.sum(sums, axis=0) / sum(map(len, texts))).tolist())
