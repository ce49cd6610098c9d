"""Fit a probe at every layer, choose one without the test split, and test it beside its baselines."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Literal, TypeAlias

import numpy as np
from msgspec import Struct
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss, roc_auc_score
from sklearn.model_selection import StratifiedGroupKFold, cross_val_predict
from sklearn.pipeline import make_pipeline

from steertui.common.errors import UserError
from steertui.common.jobs import Job, subjob
from steertui.directions.building.methods import linear_classifier
from steertui.evaluate.probes.auroc import Numbers, Resamples
from steertui.evaluate.probes.data import Data, Item
from steertui.model.activations import Example, capture
from steertui.model.backends.interface import Floats
from steertui.model.model import Model
from steertui.scoring import scorers
from steertui.scoring.statistics import Estimate

Tokens: TypeAlias = Literal["mean", "last"]

WORDS, KEYWORDS, SHUFFLED = "bag of words", "keyword rule", "shuffled labels"
SHUFFLES = 20
_FOLDS = 4


class Baseline(Struct, frozen=True):
    auroc: Estimate
    difference: Estimate
    """The paired difference: the probe's AUROC minus this baseline's."""


class Evaluation(Struct, frozen=True):
    examples: int
    groups: int
    auroc: Estimate
    by_layer: tuple[Estimate, ...]
    baselines: dict[str, Baseline]


@dataclass(frozen=True)
class Probe:
    layer: int
    trained_on: tuple[Item, ...]
    cross_validated: tuple[float, ...]
    """The AUROC by layer, within the training split."""
    held_out: Evaluation
    other: Evaluation | None
    push: Floats
    """A vector along the probe's weights, as long as the distance between the two labels' means in that direction."""
    boundary: float


def probe(model: Model, data: Data, other: Data | None, keywords: Sequence[str], tokens: Tokens) -> Job[Probe]:
    items = [*data.items, *(other.items if other else ())]
    hidden = yield from subjob(activations(model, items, tokens), 0, 0.85)
    return (yield from subjob(fitted(hidden, data, other, keywords), 0.85, 1))


def activations(model: Model, items: Sequence[Item], tokens: Tokens) -> Job[Floats]:
    """Compute the items' activations, shaped [examples, layers, hidden size]."""
    chat, examples = model.chat, []
    for item in items:
        context = chat.prompt(item.prompt, item.system, item.history) if item.prompt else chat.start_token()
        ids = (*context, *(chat.reply(item.reply) if item.prompt else chat.encode(item.reply)))
        if len(ids) == 1:  # The first token is never averaged, and without a template it may be the only one.
            ids = (*chat.start_token(), *ids)
        if len(ids) > model.context:
            excerpt = item.words[:40]
            raise UserError(f"{excerpt!r}… has {len(ids):,} tokens, and the model reads {model.context:,} at most.")
        cut = min(len(context), len(ids) - 1) if tokens == "mean" else len(ids) - 1
        examples.append(Example(ids[:cut], ids[cut:]))
    hidden, done = np.empty((len(items), model.layer_count, model.hidden_size), np.float32), 0
    for finished in capture(model, examples, model.chunk):
        for index, means in finished.items():
            hidden[index] = means
        done += len(finished)
        yield done / len(items)
    if not np.isfinite(hidden).all():
        raise UserError("The model overflowed while reading the examples. Try --dtype float32.")
    return hidden


def fitted(hidden: Floats, data: Data, other: Data | None, keywords: Sequence[str]) -> Job[Probe]:
    """Fit and test the probes. `hidden` holds the activations of the first set's items, and then the other's."""
    items = [*data.items, *(other.items if other else ())]
    labels, groups = np.array([item.positive for item in items]), np.array(data.groups())
    train, test = _folds(data, labels[: len(groups)], groups)[0]
    inner, train_labels = _folds(data, labels[train], groups[train]), labels[train]
    layers, probes, merits = range(hidden.shape[1]), [], []
    for layer in layers:
        inputs = hidden[train, layer]
        chances = cross_val_predict(linear_classifier(), inputs, train_labels, cv=inner, method="predict_proba")[:, 1]
        merits.append((round(float(roc_auc_score(train_labels, chances)), 4), -log_loss(train_labels, chances)))
        probes.append(linear_classifier().fit(inputs, train_labels))
        yield (layer + 1) / len(layers)
    best = max(layers, key=merits.__getitem__)

    texts, rng = np.array([item.words for item in items], object), np.random.default_rng(0)
    # Single characters count, and each Han character is a word.
    counts = CountVectorizer(token_pattern=r"[\u3400-\u9fff]|[^\W\u3400-\u9fff]+|[^\w\s]", binary=True)
    words = make_pipeline(counts, LogisticRegression(max_iter=2000)).fit(texts[train], train_labels)
    shuffled = [linear_classifier().fit(hidden[train, best], rng.permutation(train_labels)) for _ in range(SHUFFLES)]
    rule: Callable[[str], int] = scorers.counter(keywords)

    def evaluate(rows: Any, groups: Sequence[int]) -> Evaluation:
        resamples = Resamples(list(labels[rows]), groups)
        by_layer = [resamples.aurocs(probes[layer].decision_function(hidden[rows, layer])) for layer in layers]
        others: dict[str, Numbers] = {WORDS: resamples.aurocs(words.decision_function(texts[rows]).round(9))}
        if keywords:
            # The words may mark either label. The training split says which.
            sign = 1.0 if roc_auc_score(train_labels, [rule(text) for text in texts[train]]) >= 0.5 else -1.0
            others[KEYWORDS] = resamples.aurocs(np.array([sign * rule(text) for text in texts[rows]]))
        # Each resample takes one shuffle, so the interval covers how shuffles differ.
        shuffles = np.stack([resamples.aurocs(shuffle.decision_function(hidden[rows, best])) for shuffle in shuffled])
        columns = np.arange(1, shuffles.shape[1])
        others[SHUFFLED] = np.array([shuffles[:, 0].mean(), *shuffles[columns % SHUFFLES, columns]])
        baselines = {}
        for name, aurocs in others.items():
            baselines[name] = Baseline(resamples.estimate(aurocs), resamples.difference(by_layer[best], aurocs))
        estimates = tuple(map(resamples.estimate, by_layer))
        return Evaluation(len(rows), len(set(groups)), estimates[best], estimates, baselines)

    scaler, regression = probes[best]
    weights = regression.coef_[0] / scaler.scale_
    length = max(float(np.linalg.norm(weights)), 1e-30)
    projections = hidden[train, best] @ weights / length
    gap = projections[train_labels].mean() - projections[~train_labels].mean()
    return Probe(
        layer=best,
        trained_on=tuple(items[index] for index in train),
        cross_validated=tuple(auroc for auroc, _ in merits),
        held_out=evaluate(test, list(groups[test])),
        other=evaluate(np.arange(len(groups), len(items)), other.groups()) if other else None,
        push=(weights / length * gap).astype(np.float32),
        boundary=float(scaler.mean_ @ weights - regression.intercept_[0]) / length,
    )


def _folds(data: Data, labels: Any, groups: Any) -> list[tuple[Any, Any]]:
    folds = list(StratifiedGroupKFold(_FOLDS, shuffle=True, random_state=0).split(labels, labels, groups))
    if any(len(set(labels[side])) < 2 for side in (folds[0][1], *(train for train, _ in folds))):
        raise UserError(f"{data.path} can't be split with both labels on each side. Give more, and smaller, groups.")
    return folds
