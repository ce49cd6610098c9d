"""Define how a reply is generated, apart from its steering. Every lane gets the same options."""

import math
from typing import Any, Literal, TypeAlias

from msgspec import Struct, structs

from steertui.common.errors import UserError

Scope: TypeAlias = Literal["generated", "all"]


class Options(Struct, frozen=True):
    system: str = ""
    scope: Scope = "generated"
    thinking: bool = False
    max_tokens: int = 512
    temperature: float = 0.0
    """A temperature of 0 is greedy."""
    seed: int = 0
    """The seed of the draws and of the random control."""
    repetition_penalty: float = 1.0
    """As in transformers, it acts in every lane, on the tokens of the prompt and of the reply. 1 is none."""
    loop_guard: float = 1.0
    """A repetition penalty on the reply's own tokens, which acts in a lane only while it is pushed. 1 is none."""

    def __post_init__(self) -> None:
        if not 1 <= self.max_tokens <= 1_000_000:
            raise UserError(f"Max tokens must be from 1 to 1,000,000, not {self.max_tokens}.")
        if not (math.isfinite(self.temperature) and self.temperature >= 0):
            raise UserError(f"The temperature must be 0 (greedy) or more, not {self.temperature}.")
        if not 0 <= self.seed < 2**32:
            raise UserError(f"The seed must be from 0 to {2**32 - 1}, not {self.seed}.")
        for name, penalty in (("repetition penalty", self.repetition_penalty), ("loop guard", self.loop_guard)):
            if not 0.1 <= penalty <= 10:
                raise UserError(f"The {name} must be from 0.1 to 10 (1 is none), not {penalty}.")

    def changed(self, **changes: Any) -> "Options":
        """Apply what a user has asked for. A value of None changes nothing.

        A repetition penalty that is given is the only penalty, unless a loop guard is given with it.
        """
        given = {name: value for name, value in changes.items() if value is not None}
        if "repetition_penalty" in given:
            given.setdefault("loop_guard", 1.0)
        return structs.replace(self, **given)

    def penalties(self) -> str:
        return f"repetition penalty {self.repetition_penalty:g}, loop guard {self.loop_guard:g}"


DEFAULTS = Options(loop_guard=1.15)
"""What a user gets without asking. docs/measurements.md gives the reason for this loop guard."""
