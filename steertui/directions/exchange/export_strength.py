"""Find the strength at which to export a direction.

A fader eases, pushes only the reply, and has the loop guard. llama.cpp and a hook have none of the three, so a strength
that suits the fader can loop there. This checks the push as they will apply it.
"""

from dataclasses import dataclass

from steertui.common.errors import UserError
from steertui.common.jobs import Job, subjob
from steertui.common.text import signed
from steertui.concepts.concept import Concept
from steertui.concepts.prompt_sets import BUILDING
from steertui.directions.calibration.calibration_trials import full_length
from steertui.engine import batches
from steertui.engine.options import Options
from steertui.model.model import Model
from steertui.steering.direction import Direction
from steertui.steering.state import Setting, SteeringState, best_setting
from steertui.trials.cache import Cache, Sample
from steertui.trials.runner import Runner
from steertui.trials.trial import Trial

_PROMPTS = 12
_STEP, _MOST_STEPS = 0.8, 12


@dataclass(frozen=True)
class CheckedStrength:
    strength: float
    prompts: int
    fluent: int
    fluent_plain: int
    example: tuple[str, str]
    """One prompt, and its reply at that strength."""


def checked_strength(model: Model, concept: Concept, direction: Direction, cache: Cache) -> Job[CheckedStrength]:
    """Go down from the end of the steady range, until as many replies read well to their end as with no push."""
    prompts = (*concept.calibration_prompts(), *BUILDING)[:_PROMPTS]
    runner = Runner(model, Options(scope="all", max_tokens=full_length(model)), cache, batches.ROWS, watch=True)

    def replies_at(strength: float) -> Job[list[Sample]]:
        return runner.samples([Trial(prompt, SteeringState.of(direction, Setting(strength))) for prompt in prompts])

    fluent_plain = sum(bool(reply.fluent) for reply in (yield from subjob(replies_at(0), 0, 0.2)))
    best = best_setting(direction) or Setting(direction.scale()[1])
    start = best.value if best == Setting(best.value) else direction.scale()[best.value > 0]
    for step in range(_MOST_STEPS):
        strength = float(f"{start * _STEP**step:.2g}")
        replies = yield from subjob(replies_at(strength), 1 - 0.8 / (step + 1), 1 - 0.8 / (step + 2))
        if (fluent := sum(bool(reply.fluent) for reply in replies)) >= fluent_plain:
            prompt, reply = max(zip(prompts, replies, strict=True), key=lambda pair: bool(pair[1].fluent))
            return CheckedStrength(strength, len(prompts), fluent, fluent_plain, (prompt, reply.answer))
    raise UserError(
        f"As a steady push at every position, {direction.name} broke replies at every strength down to "
        f"{signed(strength)}. To export it all the same, give --strength a number."
    )
