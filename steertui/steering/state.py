"""Define the steering state and the one place where every writer puts it, and parse settings."""

import math
import re
import threading
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Annotated

from msgspec import UNSET, Meta, Struct, UnsetType, structs

from steertui.common.errors import UserError, unknown
from steertui.common.text import signed
from steertui.steering import rules
from steertui.steering.direction import Direction
from steertui.steering.easing import Easer
from steertui.steering.modes import MODES
from steertui.steering.modes.mode import Mode

LIMIT = 100.0


class Setting(Struct, frozen=True):
    value: Annotated[float, Meta(ge=-LIMIT, le=LIMIT)] = 0.0
    on: bool = True
    mode: str = "add"
    rule: rules.Rule | UnsetType = UNSET

    def __post_init__(self) -> None:
        if self.mode not in MODES:
            raise ValueError(f"there is no mode {self.mode!r}")

    @property
    def definition(self) -> Mode:
        return MODES[self.mode]

    @property
    def varies(self) -> bool:
        """Whether each token has a gain of its own."""
        return bool(self.definition.gain or self.rule)

    @property
    def meter(self) -> str | None:
        """The fader whose meter this one's rule goes by."""
        return self.rule.condition.meter if self.rule and self.rule.condition else None

    @property
    def adds(self) -> bool:
        return not self.definition.target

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
        strength = signed(self.value) if self.definition.takes_strength else ""
        return " ".join(filter(None, ("" if self.mode == "add" else self.mode, strength, str(self.rule or ""))))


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

    @classmethod
    def of(cls, direction: Direction, setting: Setting) -> "SteeringState":
        """Make a state with one fader."""
        return cls({direction.name: setting}, {direction.name: direction})

    def zeroed(self) -> "SteeringState":
        return replace(self, settings={})

    def with_direction(self, direction: Direction) -> "SteeringState":
        return replace(self, directions={**self.directions, direction.name: direction})

    def active(self) -> dict[str, Setting]:
        """Return the faders that push, sorted by name so that their sum always rounds the same way."""
        ready = sorted(self.settings.keys() & self.directions.keys())
        return {name: self.settings[name] for name in ready if self.settings[name].active}

    def gains(self, easer: Easer, index: int) -> dict[str, float]:
        """Compute one token's gain for each fader that varies."""
        gains = {}
        for name, setting in self.active().items():
            if setting.varies:
                of_mode = gain(easer, name, setting.value, index) if (gain := setting.definition.gain) else 1.0
                # The count stops with the steered lane, so the side lanes keep its last push.
                gains[name] = round(of_mode * (setting.rule.gain(easer.count, easer.levels) if setting.rule else 1), 4)
        return gains

    def with_gains(self, gains: Mapping[str, float]) -> "SteeringState":
        """Make the steady state that pushes one token. A fader with a target acts fully, or not at all."""
        steady = {}
        for name, gain in gains.items():
            old = self.setting(name)
            steady[name] = Setting(old.value * gain) if old.adds else Setting(old.value, bool(gain), old.mode)
        return replace(self, settings={**self.settings, **steady}) if steady else self

    def unbuilt(self) -> list[str]:
        """List the faders that would push if they had their direction, and those whose meter such a one needs."""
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
        """Set these faders, and all others to 0, in one swap."""
        self.update(lambda state: state.zeroed().with_settings(settings))


def recommended_setting(direction: Direction) -> Setting:
    if direction.recommended is not None:
        return setting_at(direction.recommended, direction.recommended_as)
    if not direction.calibrated:
        raise UserError(f"{direction.name} gets its recommended setting when it has been calibrated.")
    raise UserError(
        f"{direction.name} has no recommended setting. That takes a concept that can score a reply, and a calibration "
        "by this release, which `steertui directions build --rebuild` makes."
    )


def best_setting(direction: Direction) -> Setting | None:
    """Find the setting that a tuning saved, or else the recommended one."""
    if direction.tuned is not None:
        return setting_at(direction.tuned, direction.tuned_as)
    return None if direction.recommended is None else recommended_setting(direction)


def moving_mode(direction: Direction | None, setting: Setting) -> str:
    """Choose the mode that a fader has once it is moved by hand. From rest, that is its recommended setting's."""
    if setting.mode != "add" and setting.definition.takes_strength:
        return setting.mode
    return direction.mode if direction and direction.recommended is not None and not setting.moved else "add"


def setting_at(strength: float, mode: str) -> Setting:
    """Make a setting from a strength, and a mode's name with any rule after it, such as `ease ramp 0-20`."""
    name, rule = rules.split_off(mode)
    if (name := name.lower()) not in MODES:
        raise unknown("mode", name, MODES)
    return _with_rule(Setting(strength if MODES[name].takes_strength else 0.0, mode=name), rule)


def checked_mode(typed: str) -> str:
    """Tidy a typed mode with any rule after it, for a data model's validator."""
    try:
        setting = setting_at(0, typed)
    except UserError as error:
        raise ValueError(str(error)) from None
    return f"{setting.mode} {setting.rule or ''}".strip()


def is_recommended(typed: object) -> bool:
    """Say whether the user typed the word that stands for a fader's recommended setting."""
    return str(typed).strip().lower() == "recommended"


def parse_strength(typed: str) -> float:
    try:
        value = float(typed.replace("−", "-"))
    except ValueError:
        advice = "Give a number such as 1.5 or -2, ease:3, clamp:0.5, or ablate."
        problem = f"{typed!r} is not a strength." if typed.strip() else "The strength is missing."
        raise UserError(f"{problem} {advice}") from None
    if not math.isfinite(value) or abs(value) > LIMIT:
        raise UserError(f"A strength is a finite number from -{LIMIT:g} to {LIMIT:g}, not {typed.strip()}.")
    return value


def parse_setting(typed: str) -> Setting:
    """Parse a number to add, or a mode such as `clamp:X` or `ablate`, with any rule after it."""
    push, rule = rules.split_off(typed)
    return _with_rule(_parse_push(push), rule)


def _with_rule(setting: Setting, rule: rules.Rule | None) -> Setting:
    setting = structs.replace(setting, rule=rule or UNSET)
    if not setting.rule_fits:
        raise UserError(f"Only a push that adds can ramp or fade. `{setting.mode}` takes `while` alone.")
    return setting


def _parse_push(typed: str) -> Setting:
    if is_recommended(typed):
        raise UserError(
            "`recommended` needs a loaded model, and takes no rule. "
            "Give the value that `steertui directions list` shows."
        )
    match = re.fullmatch(r"\s*([a-z_]+)[\s:=]*(.*)", typed, re.IGNORECASE)
    if match and (mode := MODES.get(match[1].lower())) and (mode.takes_strength or not match[2]):
        return Setting(parse_strength(match[2]) if mode.takes_strength else 0.0, mode=mode.name)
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
