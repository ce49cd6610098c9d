"""A rule sets a fader's gain at each token: by the token's place in the reply, or by another fader's meter."""

import re
from collections.abc import Mapping
from typing import Annotated, Literal, TypeAlias

from msgspec import Meta, Struct

from steertui.common.errors import UserError

Stretch: TypeAlias = tuple[Annotated[int, Meta(ge=0)], Annotated[int, Meta(ge=0)]]
"""The token at which a change begins, and the one at which it is complete."""

_KEYWORD = re.compile(r"[\s,]+(?=(?:ramp|fade|while)\b)", re.IGNORECASE)
_STRETCH = re.compile(r"(ramp|fade)[\s:=]*(?:(\d{1,7})\s*[-–]\s*)?(\d{1,7})")
_CONDITION = re.compile(r"while[\s:]+(\w[\w.-]*)\s*([<>])\s*([-+]?(?:\d{1,6}\.?\d*|\.\d+)(?:e-\d+)?)")


class Condition(Struct, frozen=True):
    meter: str
    side: Literal["<", ">"]
    value: float

    def holds(self, levels: Mapping[str, float]) -> bool:
        """It doesn't hold until the meter has a reading."""
        level = levels.get(self.meter)
        return level is not None and (level > self.value if self.side == ">" else level < self.value)


class Rule(Struct, frozen=True, omit_defaults=True):
    ramp: Stretch | None = None
    fade: Stretch | None = None
    condition: Condition | None = None

    def gain(self, index: int, levels: Mapping[str, float]) -> float:
        """Compute the gain for the token of this index. `levels` has the latest reading of each meter."""
        risen = _progress(self.ramp, index) if self.ramp else 1.0
        faded = _progress(self.fade, index) if self.fade else 0.0
        return risen * (1 - faded) * (not self.condition or self.condition.holds(levels))

    def __str__(self) -> str:
        stretches = {"ramp": self.ramp, "fade": self.fade}
        parts = [f"{name} {stretch[0]}-{stretch[1]}" for name, stretch in stretches.items() if stretch]
        if condition := self.condition:
            parts.append(f"while {condition.meter}{condition.side}{condition.value:g}")
        return " ".join(parts)


def split_off(typed: str) -> tuple[str, Rule | None]:
    """Take a rule such as `ramp 0-20 while joy<0.5` from the end of a typed setting."""
    setting, *clauses = _KEYWORD.split(typed.strip())
    stretches: dict[str, Stretch] = {}
    condition = None
    for clause in (clause.lower().replace("−", "-") for clause in clauses):
        if (match := _STRETCH.fullmatch(clause)) and match[1] not in stretches and int(match[2] or 0) <= int(match[3]):
            stretches[match[1]] = int(match[2] or 0), int(match[3])
        elif (match := _CONDITION.fullmatch(clause)) and not condition:
            condition = Condition(match[1], "<" if match[2] == "<" else ">", float(match[3]))
        else:
            raise UserError(
                f"{clause!r} is not a rule here. A setting takes each of these once: `ramp 0-20`, `fade 40-80`, and "
                "`while joy>0.5`."
            )
    return setting, Rule(stretches.get("ramp"), stretches.get("fade"), condition) if clauses else None


def _progress(stretch: Stretch, index: int) -> float:
    start, end = stretch
    return 1.0 if index >= end else max(0, index - start) / max(1, end - start)
