"""What the benchmarks share."""

import statistics
from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from steertui.directions.direction import Direction
from steertui.engine.requests import Ask
from steertui.engine.state import Setting, Steering, SteeringState
from steertui.engine.transcript import Reply
from steertui.model.setup import Choice

if TYPE_CHECKING:
    from steertui.model.load import Model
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


def endless(choice: Choice) -> "Model":
    """A model that writes on past its end tokens, so that replies have a known length."""
    from steertui.engine.hooks import load_steerable

    return replace(load_steerable(choice), end_tokens=frozenset())


def with_faders(model: "Model") -> "Bench":
    """Eight random directions, each with its meter, on layers across the model. One of them pushes."""
    from steertui.engine.pushes import random_unit
    from steertui.studio.bench import Bench

    directions = {}
    for number, name in enumerate("abcdefgh"):
        layer, vector = (number + 2) * len(model.layers) // 11, random_unit(name, 1, model.width).tobytes()
        directions[name] = Direction(name, layer, 5.0, 0.0, (-2.0, 2.0), None, "untested", False, vector)
    steering = Steering(SteeringState({"d": Setting(1.0)}, directions))
    return Bench(model, steering, lambda event: None, lambda status: None)


def write(bench: "Bench", ask: Ask) -> Reply:
    reply = bench.conversation.start(ask)
    while bench.conversation.busy:
        bench.step()
    return reply
