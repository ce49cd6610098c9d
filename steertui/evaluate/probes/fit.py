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
from sklearn.preprocessing import StandardScaler

from steertui.common.errors import UserError
from steertui.common.jobs import Job, subjob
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
    """The probe's AUROC less this one's, paired."""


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
    """AUROC by layer, within the training split."""
    held_out: Evaluation
    other: Evaluation | None
    push: Floats
    """Along the probe's weights, and as long as the two labels' means lie apart there."""
    boundary: float


def probe(model: Model, data: Data, other: Data | None, keywords: Sequence[str], tokens: Tokens) -> Job[Probe]:
    items = [*data.items, *(other.items if other else ())]
    read = yield from subjob(activations(model, items, tokens), 0, 0.85)
    return (yield from subjob(fitted(read, data, other, keywords), 0.85, 1))


def activations(model: Model, items: Sequence[Item], tokens: Tokens) -> Job[Floats]:
    """[examples, layers, width]"""
    chat, examples = model.chat, []
    for item in items:
        context = chat.prompt(item.prompt, item.system, item.history) if item.prompt else chat.opening()
        ids = (*context, *(chat.reply(item.reply) if item.prompt else chat.encode(item.reply)))
        if len(ids) == 1:  # The first token is never read, and without a template it may be the only one.
            ids = (*chat.opening(), *ids)
        if len(ids) > model.context:
            raise UserError(
                f"{item.words[:40]!r}… has {len(ids):,} tokens, and the model reads {model.context:,} at most."
            )
        cut = min(len(context), len(ids) - 1) if tokens == "mean" else len(ids) - 1
        examples.append(Example(ids[:cut], ids[cut:]))
    found, done = np.empty((len(items), model.layer_count, model.hidden_size), np.float32), 0
    for finished in capture(model, examples, model.chunk):
        for index, means in finished.items():
            found[index] = means
        done += len(finished)
        yield done / len(items)
    if not np.isfinite(found).all():
        raise UserError("The model overflowed while reading the examples. Try --dtype float32.")
    return found


def fitted(read: Floats, data: Data, other: Data | None, keywords: Sequence[str]) -> Job[Probe]:
    """`read` holds the activations of the first set's items, and then the other's."""
    items = [*data.items, *(other.items if other else ())]
    labels, groups, layers = np.array([it.positive for it in items]), np.array(data.groups()), range(read.shape[1])
    train, test = _folds(data, labels[: len(groups)], groups)[0]
    inner, known = _folds(data, labels[train], groups[train]), labels[train]
    probes, merits = [], []
    for layer in layers:
        chances = cross_val_predict(_classifier(), read[train, layer], known, cv=inner, method="predict_proba")[:, 1]
        merits.append((round(float(roc_auc_score(known, chances)), 4), -log_loss(known, chances)))
        probes.append(_classifier().fit(read[train, layer], known))
        yield (layer + 1) / len(layers)
    best = max(layers, key=merits.__getitem__)

    texts, chance = np.array([it.words for it in items], object), np.random.default_rng(0)
    # Single characters count, and each Han character is a word.
    counts = CountVectorizer(token_pattern=r"[\u3400-\u9fff]|[^\W\u3400-\u9fff]+|[^\w\s]", binary=True)
    words = make_pipeline(counts, LogisticRegression(max_iter=2000)).fit(texts[train], known)
    shuffled = [_classifier().fit(read[train, best], chance.permutation(known)) for _ in range(SHUFFLES)]
    rule: Callable[[str], int] = scorers.counter(keywords)

    def tested(rows: Any, groups: Sequence[int]) -> Evaluation:
        drawn = Resamples(list(labels[rows]), groups)
        by_layer = [drawn.aurocs(it.decision_function(read[rows, at])) for at, it in enumerate(probes)]
        others: dict[str, Numbers] = {WORDS: drawn.aurocs(words.decision_function(texts[rows]).round(9))}
        if keywords:
            # The words may mark either label. The training split says which.
            sign = 1.0 if roc_auc_score(known, [rule(it) for it in texts[train]]) >= 0.5 else -1.0
            others[KEYWORDS] = drawn.aurocs(np.array([sign * rule(it) for it in texts[rows]]))
        # Each resample takes one shuffle, so the interval covers how shuffles differ.
        shuffles = np.stack([drawn.aurocs(it.decision_function(read[rows, best])) for it in shuffled])
        each = np.arange(1, shuffles.shape[1])
        others[SHUFFLED] = np.array([shuffles[:, 0].mean(), *shuffles[each % SHUFFLES, each]])
        baselines = {
            name: Baseline(drawn.estimate(it), drawn.difference(by_layer[best], it)) for name, it in others.items()
        }
        estimates = tuple(map(drawn.estimate, by_layer))
        return Evaluation(len(rows), len(set(groups)), estimates[best], estimates, baselines)

    scaler, regression = probes[best]
    weights = regression.coef_[0] / scaler.scale_
    length = max(float(np.linalg.norm(weights)), 1e-30)
    along = read[train, best] @ weights / length
    return Probe(
        layer=best,
        trained_on=tuple(items[it] for it in train),
        cross_validated=tuple(auroc for auroc, _ in merits),
        held_out=tested(test, list(groups[test])),
        other=tested(np.arange(len(groups), len(items)), other.groups()) if other else None,
        push=(weights / length * (along[known].mean() - along[~known].mean())).astype(np.float32),
        boundary=float(scaler.mean_ @ weights - regression.intercept_[0]) / length,
    )


def _classifier() -> Any:
    return make_pipeline(StandardScaler(), LogisticRegression(C=0.1, class_weight="balanced", max_iter=2000))


def _folds(data: Data, labels: Any, groups: Any) -> list[tuple[Any, Any]]:
    folds = list(StratifiedGroupKFold(_FOLDS, shuffle=True, random_state=0).split(labels, labels, groups))
    if any(len(set(labels[side])) < 2 for side in (folds[0][1], *(train for train, _ in folds))):
        raise UserError(f"{data.path} can't be split with both labels on each side. Give more, and smaller, groups.")
    return folds
