"""What the benchmarks share."""

import statistics
from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from steertui.model.setup import LoadOptions
from steertui.steering.direction import Direction
from steertui.steering.state import Setting, Steering, SteeringState

if TYPE_CHECKING:
    from steertui.model.model import Model
    from steertui.runtime.runtime import Runtime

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


def runtime_with(load_options: LoadOptions, *names: str) -> "Runtime":
    """Load a model and build these directions, at their provisional layers."""
    from steertui.runtime.runtime import Runtime
    from steertui.runtime.steerable_model import load_model

    runtime = Runtime(load_model(load_options))
    for name in names:
        runtime.directions.require(name)
    return runtime


def endless(load_options: LoadOptions) -> "Model":
    """Load a model that generates past its end tokens, so that replies have a known length."""
    from steertui.runtime.steerable_model import load_model

    return replace(load_model(load_options), end_tokens=frozenset())


def with_faders(model: "Model") -> "Runtime":
    """Return a runtime with eight random directions, each with its meter, on layers across the model. One pushes."""
    from steertui.runtime.runtime import Runtime
    from steertui.steering.pushes import random_unit

    directions = {}
    for number, name in enumerate("abcdefgh"):
        layer, vector = (number + 2) * model.layer_count // 11, random_unit(name, 1, model.hidden_size).tobytes()
        directions[name] = Direction(name, layer, 5.0, 0.0, (-2.0, 2.0), None, "untested", False, vector)
    steering = Steering(SteeringState({"d": Setting(1.0)}, directions))
    return Runtime(model, steering)
