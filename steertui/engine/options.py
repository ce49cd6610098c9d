"""How a reply is written, apart from its steering. Every lane gets the same."""

import math
from typing import Literal, TypeAlias

from msgspec import Struct

from steertui.errors import UserError

Scope: TypeAlias = Literal["generated", "all"]


class Options(Struct, frozen=True):
    system: str = ""
    scope: Scope = "generated"
    thinking: bool = False
    max_tokens: int = 512
    temperature: float = 0.0
    """0 is greedy."""
    seed: int = 0
    """Seeds the draws and the random control."""
    repetition_penalty: float = 1.15
    """docs/measurements.md says why this value."""

    def __post_init__(self) -> None:
        if not 1 <= self.max_tokens <= 1_000_000:
            raise UserError(f"Max tokens must be from 1 to 1,000,000, not {self.max_tokens}.")
        if not (math.isfinite(self.temperature) and self.temperature >= 0):
            raise UserError(f"The temperature must be 0 (greedy) or more, not {self.temperature}.")
        if not 0 <= self.seed < 2**32:
            raise UserError(f"The seed must be from 0 to {2**32 - 1}, not {self.seed}.")
        if not 0.1 <= self.repetition_penalty <= 10:
            raise UserError(
                f"The repetition penalty must be from 0.1 to 10 (1 is none), not {self.repetition_penalty}."
            )
