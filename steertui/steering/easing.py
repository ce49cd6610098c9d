"""Ease a push off as its trait arrives, and as the text grows strange to the unsteered model.

A text that has taken on a trait carries it on by itself, so a steady push ends by overdoing it. Both signs come from
the shadow, and docs/steering.md gives the rule.
"""

from collections.abc import Mapping
from dataclasses import replace

from steertui.model.backends.interface import Floats
from steertui.steering.clamp import activation, unit
from steertui.steering.direction import Direction
from steertui.steering.state import Setting, SteeringState

_LEAST_SHARE = 0.05
_LEVEL_TOKENS, _SURPRISE_TOKENS = 12, 16
"""About how many tokens each running mean remembers."""
_ENOUGH = 1.0
"""The rise in level, in class gaps, at which the push is at its least."""
_USUAL_SURPRISE, _MOST_SURPRISE = 0.8, 2.8
_FIRST_SURPRISE = 1.8
"""A reply starts at half its push, since its opening words are the ones that take up the prompt."""
_RUN, _REPEAT_SURPRISE = 4, 5.0
"""A loop is easy to predict, and would bring the whole push back. So a token that repeats a run counts as strange."""
_SURPRISE_CAP = 10.0


def level(direction: Direction, hidden: Floats) -> float:
    """Give how far one output of the direction's layer lies along it, in class gaps from the midpoint."""
    if feature := direction.feature:
        return round(float(activation(feature, hidden[None])[0][0]) / feature.unit, 3)
    return round((float(hidden @ unit(direction)) - direction.midpoint) / direction.class_gap, 3)


class Easer:
    """The running means of one reply's readings, which decide how much of each varying push the next token gets."""

    def __init__(self, temperature: float | None) -> None:
        self._allowance = temperature or 0.0  # A sampled token is more surprising than the likeliest, even unsteered.
        self._surprise = _FIRST_SURPRISE
        self._run: tuple[int, ...] = ()
        self._runs: set[tuple[int, ...]] = set()
        self._rise: dict[str, float] = {}
        self._levels: Mapping[str, float] = {}
        self._count = 0

    def add(
        self, token: int, surprise: float, levels: Mapping[str, float], directions: Mapping[str, Direction]
    ) -> None:
        self._levels, self._count = levels, self._count + 1
        self._run = (*self._run, token)[-_RUN:]
        if self._run in self._runs:
            surprise = max(surprise, _REPEAT_SURPRISE)
        self._runs.add(self._run)
        self._surprise += (min(surprise, _SURPRISE_CAP) - self._allowance - self._surprise) / _SURPRISE_TOKENS
        for name, along in levels.items():
            if name in directions and (baseline := directions[name].baseline) is not None:
                rise = self._rise.get(name, 0.0)
                self._rise[name] = rise + (along - baseline - rise) / _LEVEL_TOKENS

    def share(self, name: str, strength: float) -> float:
        rise = self._rise.get(name, 0.0) * (1 if strength > 0 else -1)
        by_level = 1 - rise / _ENOUGH
        by_surprise = (_MOST_SURPRISE - self._surprise) / (_MOST_SURPRISE - _USUAL_SURPRISE)
        return round(max(_LEAST_SHARE, _within_unit(by_level) * _within_unit(by_surprise)), 2)

    def shares(self, state: SteeringState, index: int) -> dict[str, float]:
        """Give a token's share of each fader that varies. The first follows the prompt, which is never eased into."""
        shares = {}
        for name, setting in state.active().items():
            if setting.varies:
                eased = 1.0 if setting.mode != "ease" else self.share(name, setting.value) if index else 0.0
                # The count stops with the steered lane, so the side lanes keep its last push.
                shares[name] = round(eased * (setting.rule.share(self._count, self._levels) if setting.rule else 1), 4)
        return shares


def applied(state: SteeringState, shares: Mapping[str, float]) -> SteeringState:
    """Give the state in which each fader that varies adds its share. One that clamps does so fully, or not at all."""
    if not shares:
        return state
    steady = {}
    for name, share in shares.items():
        setting = state.setting(name)
        steady[name] = (
            Setting(setting.value * share) if setting.adds else Setting(setting.value, bool(share), setting.mode)
        )
    return replace(state, settings={**state.settings, **steady})


def _within_unit(value: float) -> float:
    return min(1.0, max(0.0, value))
