"""Ease a push off as its trait arrives, and as the text grows strange to the unsteered model.

A text that has taken on a trait carries it on by itself, so a steady push ends by overdoing it. Both signs come from
the shadow, and docs/steering.md gives the rule.
"""

from collections.abc import Mapping
from typing import Annotated, TypeAlias

from msgspec import Meta, Struct

from steertui.steering.direction import Direction

_Positive: TypeAlias = Annotated[float, Meta(gt=0)]


class Easing(Struct, frozen=True):
    """The constants of easing. Each reply's log holds its own, so the defaults can change and old logs still verify."""

    first: Annotated[float, Meta(ge=0, le=1)] = 0.5
    """The gain on the prompt, if the scope pushes it. That decides the reply's first token."""
    least: Annotated[float, Meta(ge=0, le=1)] = 0.05
    level_tokens: _Positive = 12
    surprise_tokens: _Positive = 16
    """These two are about how many tokens each running mean remembers."""
    enough: _Positive = 1.0
    """The rise in level, in class gaps, at which the push is at its least."""
    usual_surprise: float = 0.8
    most_surprise: float = 2.8
    first_surprise: float = 1.8
    """A reply starts at half its push, since its opening words are the ones that take up the prompt."""
    run: Annotated[int, Meta(ge=1)] = 4
    repeat_surprise: float = 5.0
    """A loop is easy to predict, and would bring the whole push back. So a token that repeats a run is this strange."""
    surprise_cap: float = 10.0

    def __post_init__(self) -> None:
        if not self.usual_surprise < self.most_surprise:
            raise ValueError("easing's `most_surprise` must be above its `usual_surprise`")


USUAL = Easing()


class Easer:
    """The running means of one reply's readings, which decide the gain of each fader that varies."""

    def __init__(self, easing: Easing, temperature: float | None, pushes_prompt: bool) -> None:
        self._easing, self._first = easing, easing.first if pushes_prompt else 0.0
        self._allowance = temperature or 0.0  # A sampled token is more surprising than the likeliest, even unsteered.
        self._surprise = easing.first_surprise
        self._run: tuple[int, ...] = ()
        self._runs: set[tuple[int, ...]] = set()
        self._rise: dict[str, float] = {}
        self.levels: Mapping[str, float] = {}
        self.count = 0
        """These two are the latest reading of each meter, and the number of tokens that were read."""

    def add(
        self, token: int, surprise: float, levels: Mapping[str, float], directions: Mapping[str, Direction]
    ) -> None:
        easing, self.levels, self.count = self._easing, levels, self.count + 1
        self._run = (*self._run, token)[-easing.run :]
        if self._run in self._runs:
            surprise = max(surprise, easing.repeat_surprise)
        self._runs.add(self._run)
        surprise = min(surprise, easing.surprise_cap) - self._allowance
        self._surprise += (surprise - self._surprise) / easing.surprise_tokens
        for name, along in levels.items():
            if name in directions and (baseline := directions[name].baseline) is not None:
                rise = self._rise.get(name, 0.0)
                self._rise[name] = rise + (along - baseline - rise) / easing.level_tokens

    def gain(self, name: str, strength: float, index: int) -> float:
        if not index:
            return self._first
        easing, rise = self._easing, self._rise.get(name, 0.0) * (1 if strength > 0 else -1)
        by_level = 1 - rise / easing.enough
        by_surprise = (easing.most_surprise - self._surprise) / (easing.most_surprise - easing.usual_surprise)
        return round(max(easing.least, _within_unit(by_level) * _within_unit(by_surprise)), 2)


def _within_unit(value: float) -> float:
    return min(1.0, max(0.0, value))
