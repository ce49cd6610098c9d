"""Define how a reply is generated, apart from its steering. Every lane gets the same options."""

from typing import Any, Literal, TypeAlias

from msgspec import Struct, structs

from steertui.common.errors import UserError
from steertui.engine import lanes
from steertui.model import sampling_settings
from steertui.model.sampling_settings import GREEDY, SamplingName, SamplingSettings

Scope: TypeAlias = Literal["generated", "all"]


class Options(Struct, frozen=True):
    system: str = ""
    scope: Scope = "generated"
    thinking: bool = False
    max_tokens: int = 512
    temperature: float | None = None
    top_k: int | None = None
    top_p: float | None = None
    min_p: float | None = None
    """`SamplingSettings` explains these four. None stands for one that the user has not given."""
    seed: int = 0
    """The seed of the draws and of the random control."""
    repetition_penalty: float = 1.0
    """As in transformers, it acts in every lane, on the tokens of the prompt and of the reply. 1 is none."""
    loop_guard: float = 1.0
    """A repetition penalty on the reply's own tokens, which acts in a lane only while it is pushed. 1 is none."""
    lanes: tuple[str, ...] | None = None
    """The kinds of lane that a reply has. None stands for the usual ones."""

    def __post_init__(self) -> None:
        if not 1 <= self.max_tokens <= 1_000_000:
            raise UserError(f"Max tokens must be from 1 to 1,000,000, not {self.max_tokens}.")
        self.sampling()  # This checks the four settings.
        lanes.chosen_kinds(self.lanes)  # This checks the names.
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
        if "lanes" in given:
            given["lanes"] = lanes.parse(given["lanes"])
        return structs.replace(self, **given)

    def sampling(self, defaults: SamplingSettings = GREEDY) -> SamplingSettings:
        """Give the settings of the draw. `defaults` fills in those that were not given, unless a temperature was."""
        settings = structs.asdict(defaults if self.temperature is None else GREEDY)
        for name in sampling_settings.NAMES:
            if (value := getattr(self, name)) is not None:
                settings[name] = value
        return SamplingSettings(**settings)

    def with_sampling(self, sampling: SamplingSettings) -> "Options":
        return structs.replace(self, **structs.asdict(sampling))

    def sampling_not_given(self) -> tuple[SamplingName, ...]:
        return tuple(name for name in sampling_settings.NAMES if getattr(self, name) is None)

    def penalties(self) -> str:
        return f"repetition penalty {self.repetition_penalty:g}, loop guard {self.loop_guard:g}"


DEFAULTS = Options(loop_guard=1.15)
"""What a user gets without asking. docs/measurements.md gives the reason for this loop guard."""
