"""Define how a reply is generated, apart from its steering. Every lane gets the same options."""

import re
from collections.abc import Collection, Sequence
from typing import Any, Literal, TypeAlias

from msgspec import Struct, structs

from steertui.common.errors import UserError
from steertui.engine import lanes
from steertui.model import sampling_settings
from steertui.model.sampling_settings import GREEDY, SamplingName, SamplingSettings

Scope: TypeAlias = Literal["generated", "last", "all"]
USUAL_MAX_TOKENS = {False: 512, True: 8192}
"""The longest reply that a user gets without asking, by whether it thinks. The thinking counts toward it."""


class Options(Struct, frozen=True):
    system: str = ""
    scope: Scope = "generated"
    thinking: bool = False
    max_tokens: int = USUAL_MAX_TOKENS[False]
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
    raw: bool = False
    """Whether the message goes to the model as it is, without the chat template."""
    prefill: str = ""
    """A text that every lane's reply is started with. It counts as part of the prompt."""
    positions: tuple[int, ...] = ()
    """The prompt's tokens to push, in place of a scope. The reply is then not pushed. -1 is the last one."""
    frequency_penalty: float = 0.0
    presence_penalty: float = 0.0
    """As in OpenAI's API, a token's logit loses the first for each time that the reply has it, and the second once."""

    def __post_init__(self) -> None:
        if not 1 <= self.max_tokens <= 1_000_000:
            raise UserError(f"Max tokens must be from 1 to 1,000,000, not {self.max_tokens}.")
        self.sampling()  # This checks the four settings.
        lanes.chosen_kinds(self.lanes)  # This checks the names.
        if self.positions and self.scope != "generated":
            raise UserError("Positions say by themselves where to push. Leave out the scope.")
        if self.thinking and (self.raw or self.prefill):
            raise UserError("A raw text or a prefill leaves a model no place to think. Turn thinking off.")
        if not 0 <= self.seed < 2**32:
            raise UserError(f"The seed must be from 0 to {2**32 - 1}, not {self.seed}.")
        for name, penalty in (("repetition penalty", self.repetition_penalty), ("loop guard", self.loop_guard)):
            if not 0.1 <= penalty <= 10:
                raise UserError(f"The {name} must be from 0.1 to 10 (1 is none), not {penalty}.")
        for name, penalty in self.additive_penalties().items():
            if not -2 <= penalty <= 2:
                raise UserError(f"The {name} must be from -2 to 2 (0 is none), not {penalty}.")

    def changed(self, **changes: Any) -> "Options":
        """Apply what a user has asked for. A value of None changes nothing.

        A repetition penalty that is given is the only penalty, unless a loop guard is given with it.
        """
        given = {name: value for name, value in changes.items() if value is not None}
        if "repetition_penalty" in given:
            given.setdefault("loop_guard", 1.0)
        if "lanes" in given:
            given["lanes"] = lanes.parse(given["lanes"])
        if "positions" in given:
            given["positions"] = parse_positions(given["positions"])
        return structs.replace(self, **given)

    @property
    def pushes_prompt(self) -> bool:
        """Whether any of the prompt is pushed, and so the reply's first token."""
        return self.scope != "generated" or bool(self.positions)

    def pushed_positions(self, length: int) -> Collection[int]:
        """Give the positions that are pushed in a prompt of this length."""
        if outside := [position for position in self.positions if not -length <= position < length]:
            raise UserError(f"There is no position {outside[0]}: the prompt has {length:,} tokens, counted from 0.")
        if self.positions:
            return {position % length for position in self.positions}
        return range({"generated": length, "last": length - 1, "all": 0}[self.scope], length)

    def unpushed_start(self, prompt: Sequence[int]) -> Sequence[int]:
        """Return the start of a prompt that every lane reads unsteered, which a shadow's cache may stand in for."""
        return () if self.positions else prompt[: {"generated": None, "last": -1, "all": 0}[self.scope]]

    def where(self) -> str:
        return f"prompt positions {', '.join(map(str, self.positions))}" if self.positions else f"scope {self.scope}"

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

    def additive_penalties(self) -> dict[str, float]:
        """Give those of the frequency and the presence penalty that are not off."""
        both = {"frequency penalty": self.frequency_penalty, "presence penalty": self.presence_penalty}
        return {name: penalty for name, penalty in both.items() if penalty}

    def penalties(self) -> str:
        by_name = {"repetition penalty": self.repetition_penalty, "loop guard": self.loop_guard}
        return ", ".join(f"{name} {penalty:g}" for name, penalty in (by_name | self.additive_penalties()).items())


def parse_positions(typed: str | Sequence[int]) -> tuple[int, ...]:
    """Read a choice such as `1-3,-1`, or a list of numbers."""
    if not isinstance(typed, str):
        return tuple(sorted(set(typed)))
    positions: set[int] = set()
    for part in typed.replace("−", "-").split(","):
        if not (match := re.fullmatch(r"\s*(-\d{1,5})\s*|\s*(\d{1,5})\s*(?:[-–]\s*(\d{1,5})\s*)?", part)):
            raise UserError(f"Positions are such as 1, 1-3 or 0,-1, where -1 is the last token. {typed!r} is not.")
        first, last = sorted((int(match[1] or match[2]), int(match[1] or match[3] or match[2])))
        positions.update(range(first, last + 1))
    return tuple(sorted(positions))


DEFAULTS = Options(loop_guard=1.15)
"""What a user gets without asking. docs/measurements.md gives the reason for this loop guard."""
