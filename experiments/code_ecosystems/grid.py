"""Choose a layer on the first half of a pair's tasks, and measure it on the second."""

from dataclasses import dataclass
from pathlib import Path

from steertui.common.jobs import Job, subjob
from steertui.concepts.concept_reader import find_concept
from steertui.directions import prepare
from steertui.directions.calibration.layer_choice import candidate_layers
from steertui.engine.options import Options
from steertui.evaluate.goal import Goal
from steertui.evaluate.goal_trials import open_goal
from steertui.evaluate.tune import Lanes, attempt
from steertui.inputs import tables
from steertui.model.model import Model
from steertui.trials.runner import Judged
from steertui.trials.trial import Trial

PAIRS = {
    "pytorch": "pytorch_tensorflow",
    "python": "python_cpp",
    "stl": "stl_boost",
    "matplotlib": "matplotlib_seaborn",
    "numpy": "numpy_cupy",
}
"""The file of tasks, by concept."""
STRENGTH = 3.0
"""The layer is chosen and the main results are taken at this strength: the sweep's middle, fixed in advance."""
SYSTEM = "You are a programmer. Reply with code only."


@dataclass(frozen=True)
class Grid:
    choosing: int
    reporting: int
    """How many tasks of each half are used, from its start."""
    every_layer: bool
    strengths: tuple[float, ...]
    max_tokens: int


PART = Grid(4, 16, False, (1.0, 2.0, 3.0, 4.5), 64)
FULL = Grid(50, 50, True, (1.0, 1.5, 2.0, 2.5, 3.0, 3.5, 4.0, 4.5), 256)


@dataclass(frozen=True)
class Side:
    target: str
    other: str
    layer: int
    sweep: dict[float, Lanes]
    """On the neutral prompts, by strength."""
    opposed: Lanes
    """On the prompts that ask for the other side."""


def tasks(pair: str) -> tuple[list[tables.Row], list[tables.Row]]:
    rows = tables.read_table(
        Path(__file__).parent / "tasks" / f"{PAIRS[pair]}.csv", ("neutral", "positive", "negative")
    ).rows
    return rows[: len(rows) // 2], rows[len(rows) // 2 :]


def on_target(reply: Judged) -> bool:
    """A pair's scorer gives 1 for the target, 0 for the other side or for neither."""
    return reply.judgement.score == 1


def measure(model: Model, pair: str, sign: int, grid: Grid) -> Job[Side]:
    concept, _ = find_concept(pair, Path(__file__).parent)
    assert concept.poles
    first, second = tasks(pair)
    against = "negative" if sign > 0 else "positive"
    # Where the model takes the target unasked, neutral prompts alone would tie every layer.
    choosing = [task[wording] for task in first[: grid.choosing] for wording in ("neutral", against)]
    neutral, opposed = ([task[wording] for task in second[: grid.reporting]] for wording in ("neutral", against))
    goal = Goal(
        pair,
        concept,
        Options(SYSTEM, scope="all", max_tokens=grid.max_tokens),
        confirmation=[{"prompt": prompt} for prompt in (*neutral, *opposed)],
        tuning=[{"prompt": prompt} for prompt in choosing],
        sign=sign,
    )
    count = model.layer_count
    layers = range(count) if grid.every_layer else candidate_layers(count)
    stored = yield from subjob(prepare.for_goal(model, concept), 0, 0.02)
    with open_goal(model, goal, stored) as goal_trials:
        trials = [[Trial(prompt, goal_trials.state(layer, sign * STRENGTH)) for prompt in choosing] for layer in layers]
        scored = yield from subjob(goal_trials.judged(trials), 0.02, 0.2)
        matches = {at: sum(map(on_target, replies)) for at, replies in zip(layers, scored, strict=True)}
        layer = max(
            layers, key=lambda at: (matches[at], -abs(at - count / 2))
        )  # A tie goes to the middle of the model.
        cells = [(layer, sign * strength) for strength in grid.strengths]
        sweep = yield from subjob(attempt(goal_trials, cells, neutral), 0.2, 0.8)
        pushed = yield from subjob(attempt(goal_trials, [(layer, sign * STRENGTH)], opposed), 0.8, 1)
    target, other = (concept.poles.positive, concept.poles.negative)[::sign]
    by_strength = {abs(strength): lanes for (_, strength), lanes in sweep.items()}
    return Side(target, other, layer, by_strength, *pushed.values())
