"""How far each precision moves the next-token distribution, and the directions, from float32."""

import statistics

import numpy as np
import torch

from benchmarks.common import PROMPTS
from steertui.directions import prepare
from steertui.directions.source import find_concept
from steertui.engine import trials
from steertui.engine.hooks import load_steerable
from steertui.engine.loop import Row, Step, write
from steertui.engine.options import Options
from steertui.model.load import Model
from steertui.model.setup import Choice
from steertui.work import finish

CONCEPTS = ("joy", "french", "pirate", "golden_gate")
OPTIONS = Options(max_tokens=64)


def _read(model: Model, rows: list[Row]) -> torch.Tensor:
    """[tokens, vocabulary]: the log-probabilities before each given token."""
    steps = (
        it for it in write(model, rows, OPTIONS, lambda index: [{}] * len(rows), model.chunk) if isinstance(it, Step)
    )
    return torch.cat(
        [
            step.logits[[at for at, row in enumerate(rows) if step.index < len(row.given)]].log_softmax(1).cpu()
            for step in steps
        ]
    )


def _directions(model: Model) -> np.ndarray:
    """[concepts, layers, width]"""
    return np.stack([finish(prepare.built(model, find_concept(name)[0])).built.vectors for name in CONCEPTS])


def run(model: str) -> None:
    exact = load_steerable(Choice(model, dtype="float32"))
    prompts = [exact.chat.prompt(it) for it in PROMPTS]
    written = finish(trials.run(exact, [trials.Trial(it) for it in prompts], OPTIONS))
    rows = [Row(prompt, given=reply.tokens) for prompt, reply in zip(prompts, written, strict=True)]
    expected, directions = _read(exact, rows), _directions(exact)
    del exact
    print(f"{len(expected)} tokens of {len(rows)} replies; {', '.join(CONCEPTS)} at every layer")
    print("| weights | mean KL, nats | same likeliest token | median cosine | lowest cosine |")
    for choice in (Choice(model, dtype="bfloat16"), Choice(model, quantize="int8"), Choice(model, quantize="int4")):
        other = load_steerable(choice)
        found, cosines = _read(other, rows), (_directions(other) * directions).sum(-1)
        divergence = float((expected.exp() * (expected - found)).sum(1).mean())
        same = float((found.argmax(1) == expected.argmax(1)).float().mean())
        print(
            f"| {other.setup.precision} | {divergence:.2g} | {same:.1%} | {statistics.median(cosines.flat):.4f} "
            f"| {cosines.min():.4f} |",
            flush=True,
        )
