"""Measure how far each precision moves the next-token distribution, and the directions, from float32."""

import statistics

import numpy as np
import torch

from benchmarks.common import PROMPTS
from steertui.common.jobs import run_to_end
from steertui.concepts.concept_reader import find_concept
from steertui.directions import prepare
from steertui.engine import completions
from steertui.engine.decoding.token_loop import Row, Step, generate
from steertui.engine.options import Options
from steertui.model.model import Model
from steertui.model.setup import LoadOptions
from steertui.runtime.steerable_model import load_model

CONCEPTS = ("joy", "french", "pirate", "golden_gate")
OPTIONS = Options(max_tokens=64)


def _log_probabilities(model: Model, rows: list[Row]) -> torch.Tensor:
    """Give the log-probabilities before each given token: [tokens, vocabulary]."""
    by_step = []
    for step in generate(model, rows, OPTIONS, lambda index: [{}] * len(rows), model.chunk):
        if isinstance(step, Step):
            unfinished = [number for number, row in enumerate(rows) if step.index < len(row.given)]
            by_step.append(torch.from_numpy(step.output.logits)[unfinished].log_softmax(1))
    return torch.cat(by_step)


def _directions(model: Model) -> np.ndarray:
    """Build each concept's vectors: [concepts, layers, hidden size]."""
    return np.stack(
        [run_to_end(prepare.build_and_store(model, find_concept(name)[0])).by_layer.vectors for name in CONCEPTS]
    )


def run(model: str) -> None:
    exact = load_model(LoadOptions(model, dtype="float32"))
    prompts = [exact.chat.prompt(prompt) for prompt in PROMPTS]
    requests = [completions.CompletionRequest(prompt) for prompt in prompts]
    replies = run_to_end(completions.complete(exact, requests, OPTIONS))
    rows = [Row(prompt, given=reply.tokens) for prompt, reply in zip(prompts, replies, strict=True)]
    expected, directions = _log_probabilities(exact, rows), _directions(exact)
    del exact
    print(f"{len(expected)} tokens of {len(rows)} replies; {', '.join(CONCEPTS)} at every layer")
    print("| weights | mean KL, nats | same likeliest token | median cosine | lowest cosine |")
    for load_options in (
        LoadOptions(model, dtype="bfloat16"),
        LoadOptions(model, quantize="int8"),
        LoadOptions(model, quantize="int4"),
    ):
        other = load_model(load_options)
        actual, cosines = _log_probabilities(other, rows), (_directions(other) * directions).sum(-1)
        divergence = float((expected.exp() * (expected - actual)).sum(1).mean())
        same = float((actual.argmax(1) == expected.argmax(1)).float().mean())
        print(
            f"| {other.setup.precision} | {divergence:.2g} | {same:.1%} | {statistics.median(cosines.flat):.4f} "
            f"| {cosines.min():.4f} |",
            flush=True,
        )
