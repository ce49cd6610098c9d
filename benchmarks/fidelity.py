"""Measure how far each precision moves the next-token distribution, and the directions, from float32."""

import statistics

import numpy as np
import torch

from benchmarks.common import PROMPTS
from steertui.common.jobs import run_to_end
from steertui.concepts.concept_reader import find_concept
from steertui.directions import prepare
from steertui.model.model import Model
from steertui.model.setup import LoadOptions
from steertui.runtime.steerable_model import load_model
from steertui.trials.cache import Sample
from steertui.trials.runner import plain_replies

CONCEPTS = ("joy", "french", "pirate", "golden_gate")
TOKENS = 64


def _log_probabilities(model: Model, replies: list[Sample]) -> torch.Tensor:
    """Compute the log-probabilities before each token of each reply: [tokens, vocabulary]."""
    logits = []
    for reply in replies:
        batch = model.backend.batch()
        logits.append(batch.forward([model.chat.prompt(reply.case.prompt)]).logits)
        logits += [batch.forward([[token]]).logits for token in reply.tokens[:-1]]
    return torch.from_numpy(np.concatenate(logits)).log_softmax(1)


def _directions(model: Model) -> np.ndarray:
    """Build each concept's vectors: [concepts, layers, hidden size]."""
    return np.stack(
        [run_to_end(prepare.build_and_store(model, find_concept(name)[0])).by_layer.vectors for name in CONCEPTS]
    )


def run(model: str) -> None:
    exact = load_model(LoadOptions(model, dtype="float32"))
    replies = run_to_end(plain_replies(exact, PROMPTS, TOKENS))
    expected, directions = _log_probabilities(exact, replies), _directions(exact)
    del exact
    print(f"{len(expected)} tokens of {len(replies)} replies; {', '.join(CONCEPTS)} at every layer")
    print("| weights | mean KL, nats | same likeliest token | median cosine | lowest cosine |")
    for load_options in (
        LoadOptions(model, dtype="bfloat16"),
        LoadOptions(model, quantize="int8"),
        LoadOptions(model, quantize="int4"),
    ):
        other = load_model(load_options)
        actual, cosines = _log_probabilities(other, replies), (_directions(other) * directions).sum(-1)
        divergence = float((expected.exp() * (expected - actual)).sum(1).mean())
        same = float((actual.argmax(1) == expected.argmax(1)).float().mean())
        print(
            f"| {other.setup.precision} | {divergence:.2g} | {same:.1%} | {statistics.median(cosines.flat):.4f} "
            f"| {cosines.min():.4f} |",
            flush=True,
        )
