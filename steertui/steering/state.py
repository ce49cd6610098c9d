"""Define the steering state and the one place where every writer puts it, and parse settings."""

import math
import re
import threading
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Annotated, Literal, TypeAlias, cast

from msgspec import UNSET, Meta, Struct, UnsetType, structs

from steertui.common.errors import UserError
from steertui.common.text import signed
from steertui.steering import rules
from steertui.steering.direction import Direction

LIMIT = 100.0
Mode: TypeAlias = Literal["add", "ease", "clamp", "ablate"]


class Setting(Struct, frozen=True):
    value: Annotated[float, Meta(ge=-LIMIT, le=LIMIT)] = 0.0
    on: bool = True
    mode: Mode = "add"
    """`ease` adds the value at most, and less as the trait arrives. `clamp` holds the activation at the value, and
    `ablate` removes it, whatever the value."""
    rule: rules.Rule | UnsetType = UNSET

    @property
    def varies(self) -> bool:
        """Whether each token gets its own share of the push."""
        return self.mode == "ease" or bool(self.rule)

    @property
    def meter(self) -> str | None:
        """The fader whose meter this one's rule goes by."""
        return self.rule.condition.meter if self.rule and self.rule.condition else None

    @property
    def adds(self) -> bool:
        return self.mode in ("add", "ease")

    @property
    def rule_fits(self) -> bool:
        """Whether the mode can follow the rule. Only a push that adds can ramp or fade."""
        return self.adds or not (self.rule and (self.rule.ramp or self.rule.fade))

    @property
    def moved(self) -> bool:
        """Whether the fader has left its rest, which is adding 0. Clamping to 0 does push."""
        return bool(self.value) or not self.adds

    @property
    def active(self) -> bool:
        return self.on and self.moved

    def __str__(self) -> str:
        text = {"ablate": "ablate", "add": signed(self.value)}.get(self.mode, f"{self.mode} {signed(self.value)}")
        return f"{text} {self.rule}" if self.rule else text


@dataclass(frozen=True)
class SteeringState:
    """Every fader at one instant. The directions are part of it, so that one read gets both."""

    settings: Mapping[str, Setting] = field(default_factory=dict)
    directions: Mapping[str, Direction] = field(default_factory=dict)

    def setting(self, name: str) -> Setting:
        return self.settings.get(name, Setting())

    def with_settings(self, changes: Mapping[str, Setting]) -> "SteeringState":
        merged = {**self.settings, **changes}
        return replace(self, settings={name: setting for name, setting in merged.items() if setting != Setting()})

    def zeroed(self) -> "SteeringState":
        return replace(self, settings={})

    def with_direction(self, direction: Direction) -> "SteeringState":
        return replace(self, directions={**self.directions, direction.name: direction})

    def active(self) -> dict[str, Setting]:
        """Give the faders that push, sorted by name so that their sum always rounds the same way."""
        ready = sorted(self.settings.keys() & self.directions.keys())
        return {name: self.settings[name] for name in ready if self.settings[name].active}

    def unbuilt(self) -> list[str]:
        """Give the faders that would push if they had their direction, and those whose meter such a one needs."""
        needed = (other for name, setting in self.settings.items() if setting.active for other in (name, setting.meter))
        return [name for name in needed if name and name not in self.directions]


class Steering:
    """The holder of the state. Writers swap it whole under a lock; readers just read `state`."""

    def __init__(self, state: SteeringState | None = None, changed: Callable[[], None] = lambda: None) -> None:
        self.state = state or SteeringState()
        self._changed = changed
        self._lock = threading.Lock()

    def update(self, change: Callable[[SteeringState], SteeringState]) -> SteeringState:
        with self._lock:
            before = self.state
            after = self.state = change(before)
        if after is not before:
            self._changed()
        return after

    def set(self, changes: Mapping[str, Setting]) -> None:
        self.update(lambda state: state.with_settings(changes))

    def set_all(self, settings: Mapping[str, Setting]) -> None:
        """Give these faders their settings and set all others to 0, in one swap."""
        self.update(lambda state: state.zeroed().with_settings(settings))


def recommended_setting(direction: Direction) -> Setting:
    if direction.recommended is not None:
        return Setting(direction.recommended, mode="ease")
    if not direction.calibrated:
        raise UserError(f"{direction.name} gets its recommended setting when it has been calibrated.")
    raise UserError(
        f"{direction.name} has no recommended setting. That takes a concept that can score a reply, and a calibration "
        "by this release, which `steertui directions build --rebuild` makes."
    )


def best_setting(direction: Direction) -> Setting | None:
    """Give the setting that a tuning saved, or else the recommended one."""
    if direction.tuned is not None:
        return Setting(direction.tuned)
    return None if direction.recommended is None else recommended_setting(direction)


def moving_mode(direction: Direction | None, setting: Setting) -> Mode:
    """Give the mode that a fader has once it is moved by hand. From rest, one with a recommended setting eases."""
    if setting.mode in ("ease", "clamp"):
        return setting.mode
    return "ease" if direction and direction.recommended is not None and not setting.moved else "add"


def is_recommended(typed: object) -> bool:
    """Say whether the user typed the word that stands for a fader's recommended setting."""
    return str(typed).strip().lower() == "recommended"


def parse_strength(typed: str) -> float:
    try:
        value = float(typed.replace("−", "-"))
    except ValueError:
        advice = "Give a number such as 1.5 or -2, ease:3, clamp:0.5, or ablate."
        raise UserError(f"{typed!r} is not a strength. {advice}") from None
    if not math.isfinite(value) or abs(value) > LIMIT:
        raise UserError(f"A strength is a finite number from -{LIMIT:g} to {LIMIT:g}, not {typed.strip()}.")
    return value


def parse_setting(typed: str) -> Setting:
    """Parse a number to add, `ease:X`, `clamp:X`, or `ablate`, with any rule after it."""
    push, rule = rules.split_off(typed)
    setting = structs.replace(_parse_push(push), rule=rule or UNSET)
    if not setting.rule_fits:
        raise UserError(f"Only a push that adds can ramp or fade. `{setting.mode}` takes `while` alone.")
    return setting


def _parse_push(typed: str) -> Setting:
    if typed.strip().lower() == "ablate":
        return Setting(mode="ablate")
    if is_recommended(typed):
        raise UserError(
            "`recommended` needs a loaded model, and takes no rule. "
            "Give the value that `steertui directions list` shows."
        )
    if match := re.fullmatch(r"\s*(add|ease|clamp)[\s:=]*(.*)", typed, re.IGNORECASE):
        return Setting(parse_strength(match[2]), mode=cast(Mode, match[1].lower()))
    return Setting(parse_strength(typed))


def parse_settings(given: Mapping[str, float | str]) -> dict[str, Setting]:
    return {name.strip().lower(): parse_setting(str(setting)) for name, setting in given.items()}


def parse_wanted(typed: str) -> Setting | None:
    """Parse a setting, or give None for `recommended`, which is known only once a model has loaded."""
    return None if is_recommended(typed) else parse_setting(typed)


def split_assignment(typed: str) -> tuple[str, str]:
    name, equals, value = typed.partition("=")
    if not equals or not name.strip():
        raise UserError(f"Expected NAME=X, such as joy=1.5, not {typed!r}.")
    return name.strip().lower(), value
