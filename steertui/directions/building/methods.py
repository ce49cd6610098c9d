"""Find the unit vector that separates two sides' activations at each layer."""

import warnings
from typing import Any

import numpy as np

from steertui.concepts.concept import Method
from steertui.model.backends.interface import Floats


def fit(method: Method, positive: Floats, negative: Floats) -> Floats:
    """Compute vectors [layers, hidden size] that point to the positive side, from [examples, layers, hidden size]."""
    difference = positive.mean(0) - negative.mean(0)
    if method in ("mean", "trained"):
        return unit(difference)
    one_layer = _first_component if method == "pca" else _logistic_weights
    vectors = np.stack([one_layer(positive[:, layer], negative[:, layer]) for layer in range(len(difference))])
    signs = np.where((vectors * difference).sum(-1, keepdims=True) < 0, -1, 1)
    return unit((signs * vectors).astype(np.float32))


def unit(vectors: Floats) -> Floats:
    result: Floats = vectors / np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), 1e-12)
    return result


def linear_classifier() -> Any:
    """Return an unfitted logistic regression on standardized activations. Probes use it too."""
    from sklearn.linear_model import LogisticRegression
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import StandardScaler

    return make_pipeline(StandardScaler(), LogisticRegression(C=0.1, class_weight="balanced", max_iter=2000))


def _first_component(positive: Floats, negative: Floats) -> Floats:
    """Compute the first principal component of the examples, each taken from the centre of its own pair."""
    differences = (positive - negative).astype(float)
    if len(differences) >= differences.shape[1]:
        component: Floats = np.linalg.eigh(differences.T @ differences).eigenvectors[:, -1]
    else:  # The smaller matrix has the same eigenvalues.
        component = np.linalg.eigh(differences @ differences.T).eigenvectors[:, -1] @ differences
    return component


def _logistic_weights(positive: Floats, negative: Floats) -> Floats:
    inputs, labels = np.concatenate([positive, negative]), [1] * len(positive) + [0] * len(negative)
    classifier = linear_classifier()
    with warnings.catch_warnings(action="ignore"):
        scaler, regression = classifier.fit(inputs, labels)
    weights: Floats = regression.coef_[0] / scaler.scale_
    return weights
