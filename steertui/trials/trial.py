"""Define a trial, which is one reply to generate."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from steertui.engine.asking import with_request
from steertui.steering.state import SteeringState


@dataclass(frozen=True)
class Trial:
    prompt: str
    state: SteeringState = field(default_factory=SteeringState)
    """If nothing in it pushes, the trial gives the plain reply."""
    seed: int | None = None
    """With a seed, the trial is a control: it gets random directions in place of the state's."""
    request: str = ""
    """Words that follow the prompt and ask for the trait. The reply is judged as an answer to the prompt alone."""
    system: str = ""
    """A system prompt in place of the runner's."""

    @property
    def message(self) -> str:
        return with_request(self.prompt, self.request)


def lane_trials(prompts: Sequence[str], state: SteeringState, first_seed: int) -> list[list[Trial]]:
    """List the trials of the steered, control and plain lanes. Each prompt has a random direction of its own, so that
    no lucky one flatters or hides an effect."""
    control = [Trial(prompt, state, seed) for seed, prompt in enumerate(prompts, first_seed)]
    return [[Trial(prompt, state) for prompt in prompts], control, [*map(Trial, prompts)]]
