"""Build a concept's direction at every layer from its two sides' activations."""

from collections.abc import Callable, Sequence

import numpy as np
import psutil

from steertui.common.errors import UserError
from steertui.common.jobs import Job, subjob
from steertui.common.text import size
from steertui.concepts.concept import Concept, Method
from steertui.directions.building import methods
from steertui.directions.building.examples import Texts, examples_of
from steertui.directions.storage.stored_direction import LayerVectors
from steertui.model.activations import capture
from steertui.model.backends.interface import Floats
from steertui.model.model import Model

_FOLDS, _FITTED_FOLDS = 8, 2
"""A method that has to be fitted again for each fold gets fewer."""
_EARLY_PAIRS = 4
_KEPT = 1000
"""The examples of each side that give the statistics and a scorer. The means take in all the others too."""


def build(
    model: Model, concept: Concept, on_partial: Callable[[Callable[[], LayerVectors]], None] = lambda so_far: None
) -> Job[LayerVectors]:
    """Once a few pairs are done, each step passes `on_partial` a function that gives the direction of those so far."""
    start = 0.6 if concept.system else 0.0
    (positive, negative), texts = yield from subjob(examples_of(model, concept), 0, start)
    examples, texts = [*positive, *negative], (texts[0][:_KEPT], texts[1][:_KEPT])
    by_means = concept.method in ("mean", "trained")
    if not by_means:
        _check_memory(model, concept, len(examples))
    limit = _KEPT if by_means else len(examples)
    kept: tuple[dict[int, Floats], dict[int, Floats]] = {}, {}
    sums = np.zeros((2, model.layer_count, model.hidden_size))

    def stacked(side: int, numbers: Sequence[int]) -> Floats:
        return np.stack([kept[side][number] for number in numbers])

    def of_whole_pairs() -> LayerVectors:
        whole = sorted(kept[0].keys() & kept[1].keys())
        return summarise(concept.name, stacked(0, whole), stacked(1, whole), texts, concept.method)

    done = 0
    for finished in capture(model, examples, model.chunk):
        for index, means in finished.items():
            side, number = (0, index) if index < len(positive) else (1, index - len(positive))
            sums[side] += means
            if number < limit:
                kept[side][number] = means
        done += len(finished)
        if concept.pairs and len(kept[0].keys() & kept[1].keys()) >= _EARLY_PAIRS and done < len(examples):
            on_partial(of_whole_pairs)
        yield start + (1 - start) * done / len(examples)
    of_all = (sums / [[[len(positive)]], [[len(negative)]]]).astype(np.float32)
    sides = [stacked(side, sorted(kept[side])) for side in range(2)]
    is_whole = len(sides[0]) + len(sides[1]) == len(examples)
    return summarise(concept.name, sides[0], sides[1], texts, concept.method, None if is_whole else of_all)


def summarise(
    name: str, positive: Floats, negative: Floats, texts: Texts, method: Method = "mean", means: Floats | None = None
) -> LayerVectors:
    """Return the direction and its statistics at each layer, from activations shaped [examples, layers, hidden size].
    `means` has those of the two sides, if there were more examples than these."""
    high, low = (positive.mean(0), negative.mean(0)) if means is None else means
    if not (np.isfinite(high).all() and np.isfinite(low).all()):
        raise UserError(f"The model overflowed while reading {name}. Try --dtype float32.")
    vectors = methods.fit(method, positive, negative) if means is None else methods.unit(high - low)
    by_means = method in ("mean", "trained")
    class_gap = np.linalg.norm(high - low, axis=-1) if by_means else ((high - low) * vectors).sum(-1)
    if (class_gap <= 1e-5 * np.linalg.norm(high, axis=-1)).any():
        raise UserError(f"The two sides of {name} are the same to this model. Make them differ.")
    pairs = min(len(positive), len(negative))
    return LayerVectors(
        vectors=vectors,
        class_gap=class_gap,
        midpoint=((high + low) / 2 * vectors).sum(-1),
        agreement=(methods.unit(positive[:pairs] - negative[:pairs]) * vectors).sum(-1).mean(0),
        d_prime=_d_prime(method, positive, negative, min(_FOLDS if by_means else _FITTED_FOLDS, pairs)),
        positive=tuple(texts[0]),
        negative=tuple(texts[1]),
    )


def _d_prime(method: Method, positive: Floats, negative: Floats, folds: int) -> Floats:
    """Measure the sides' separation, projecting each fold on the direction that the other folds give. One pair leaves
    nothing to hold out, and gives 0."""
    if folds < 2:
        return np.zeros(positive.shape[1], np.float32)
    by_side: tuple[list[Floats], list[Floats]] = ([], [])
    for fold in range(folds):
        high, low = (np.delete(side, np.s_[fold::folds], axis=0) for side in (positive, negative))
        vectors, middle = methods.fit(method, high, low), (high.mean(0) + low.mean(0)) / 2
        for projections, side in zip(by_side, (positive, negative), strict=True):
            projections.append(((side[fold::folds] - middle) * vectors).sum(-1))
    high, low = map(np.concatenate, by_side)  # [examples, layers]
    spread = np.sqrt((high.var(0, ddof=1) + low.var(0, ddof=1)) / 2)
    result: Floats = (high.mean(0) - low.mean(0)) / np.maximum(spread, 1e-6)
    return result


def _check_memory(model: Model, concept: Concept, count: int) -> None:
    needed = 3 * 4 * count * model.layer_count * model.hidden_size  # They are held, stacked, and split into folds.
    if needed > psutil.virtual_memory().available:
        raise UserError(
            f"The method {concept.method} holds every example's activations, which here takes {size(needed)}. Take "
            "fewer rows with --sample, or use the method mean."
        )
