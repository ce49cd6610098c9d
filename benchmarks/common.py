"""What the benchmarks share."""

import statistics
from collections.abc import Sequence
from typing import TYPE_CHECKING

from steertui.engine.requests import Ask
from steertui.engine.state import Steering
from steertui.engine.transcript import Reply
from steertui.model.setup import Choice

if TYPE_CHECKING:
    from steertui.studio.bench import Bench

# Model-written, and in none of the sets that building and calibration use.
PROMPTS = (
    "Describe a morning in a harbour town.",
    "What is it like to work on a farm?",
    "Tell me about a long winter.",
    "Write a letter to an old teacher.",
    "Describe a night at a hotel.",
    "What is it like to run a marathon?",
    "Tell me a story about a lighthouse.",
    "Explain how bread is made.",
)


def spread(values: Sequence[float], unit: str) -> str:
    return f"{statistics.median(values):.2f} {unit} (from {min(values):.2f} to {max(values):.2f})"


def bench_with(choice: Choice, *names: str) -> "Bench":
    """A model with these directions built, at their provisional layers."""
    from steertui.engine.hooks import load_steerable
    from steertui.studio.bench import Bench

    bench = Bench(load_steerable(choice), Steering(), lambda event: None, lambda status: None)
    for name in names:
        bench.library.require(name)
    return bench


def write(bench: "Bench", ask: Ask) -> Reply:
    reply = bench.conversation.start(ask)
    while bench.conversation.busy:
        bench.step()
    return reply
