"""How far each precision moves the next-token distribution, and the directions, from float32."""

import statistics

import numpy as np
import torch

from benchmarks.common import PROMPTS
from steertui.common.jobs import run_to_end
from steertui.directions import prepare
from steertui.directions.concept_reader import find_concept
from steertui.engine import completions
from steertui.engine.options import Options
from steertui.engine.token_loop import Row, Step, generate
from steertui.model.model import Model
from steertui.model.setup import LoadOptions
from steertui.runtime.loading import load_model

CONCEPTS = ("joy", "french", "pirate", "golden_gate")
OPTIONS = Options(max_tokens=64)


def _read(model: Model, rows: list[Row]) -> torch.Tensor:
    """[tokens, vocabulary]: the log-probabilities before each given token."""
    steps = (
        it for it in generate(model, rows, OPTIONS, lambda index: [{}] * len(rows), model.chunk) if isinstance(it, Step)
    )
    return torch.cat(
        [
            torch.from_numpy(step.output.logits)[
                [at for at, row in enumerate(rows) if step.index < len(row.given)]
            ].log_softmax(1)
            for step in steps
        ]
    )


def _directions(model: Model) -> np.ndarray:
    """[concepts, layers, width]"""
    return np.stack(
        [run_to_end(prepare.build_and_store(model, find_concept(name)[0])).by_layer.vectors for name in CONCEPTS]
    )


def run(model: str) -> None:
    exact = load_model(LoadOptions(model, dtype="float32"))
    prompts = [exact.chat.prompt(it) for it in PROMPTS]
    written = run_to_end(completions.complete(exact, [completions.CompletionRequest(it) for it in prompts], OPTIONS))
    rows = [Row(prompt, given=reply.tokens) for prompt, reply in zip(prompts, written, strict=True)]
    expected, directions = _read(exact, rows), _directions(exact)
    del exact
    print(f"{len(expected)} tokens of {len(rows)} replies; {', '.join(CONCEPTS)} at every layer")
    print("| weights | mean KL, nats | same likeliest token | median cosine | lowest cosine |")
    for choice in (
        LoadOptions(model, dtype="bfloat16"),
        LoadOptions(model, quantize="int8"),
        LoadOptions(model, quantize="int4"),
    ):
        other = load_model(choice)
        found, cosines = _read(other, rows), (_directions(other) * directions).sum(-1)
        divergence = float((expected.exp() * (expected - found)).sum(1).mean())
        same = float((found.argmax(1) == expected.argmax(1)).float().mean())
        print(
            f"| {other.setup.precision} | {divergence:.2g} | {same:.1%} | {statistics.median(cosines.flat):.4f} "
            f"| {cosines.min():.4f} |",
            flush=True,
        )
