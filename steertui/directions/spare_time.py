"""Ration the building of faders that nobody has asked for, so that an idle app soon leaves the machine alone."""

import math
from collections.abc import Collection

from steertui.concepts.concept import Concept

BUDGET = 120.0
"""The seconds that such builds may take in all, each time that a model is loaded."""
_SAMPLE = 3.0
"""The seconds of building that it takes to know the model's speed, if no build has finished sooner."""
_MARGIN = 1.25
"""A build starts only if it would fit even at this many times its estimate."""
_GRACE = 10.0
"""The seconds by which a build that is under way may pass the budget, so that it isn't left at its last steps."""
_TEMPLATE_BYTES = 40
"""About what the chat template adds to each prompt."""
_GENERATED_BYTES = 400
"""Generating one example and reading it again costs about as much as reading a text of this size."""


class SpareTime:
    def __init__(self) -> None:
        self._left = BUDGET
        self._sizes: dict[str, int] = {}
        self._progress: dict[str, float] = {}
        self._seconds_building = 0.0
        self._bytes_built = 0.0
        self._finished_one = False
        self._under_way: str | None = None

    def expect(self, concept: Concept) -> None:
        """Note a build that has yet to start."""
        self._sizes[concept.name], self._progress[concept.name] = _size(concept), 0.0

    def expects(self, name: str) -> bool:
        return name in self._sizes

    def record(self, name: str, progress: float, seconds: float, spare: bool) -> None:
        """Learn the model's speed from one step of any build. Only a step in spare time counts against the budget."""
        self._seconds_building += seconds
        self._bytes_built += (progress - self._progress[name]) * self._sizes[name]
        self._progress[name] = progress
        self._finished_one = self._finished_one or progress == 1
        if spare:
            self._left -= seconds
            self._under_way = name

    def choose(self, unbuilt: Collection[str]) -> str | None:
        """Find one of these faders whose build can be finished in the time that is left, if there is any."""
        under_way = self._under_way
        if under_way and under_way in unbuilt and self._estimate(under_way) < self._left + _GRACE:
            return under_way
        for name in unbuilt:
            if _MARGIN * self._estimate(name) < self._left:
                return name
        return None

    def _estimate(self, name: str) -> float:
        """Find the seconds that a build still needs. Until the speed is known this is 0, so a build can measure it."""
        if not self._finished_one and self._seconds_building < _SAMPLE:
            return 0.0
        if not self._bytes_built:
            return math.inf
        return (1 - self._progress[name]) * self._sizes[name] * self._seconds_building / self._bytes_built


def _size(concept: Concept) -> int:
    """Return the bytes of text that a build reads, which its time is roughly proportional to."""
    if system := concept.system:
        prompts = [side + question for question, *sides in system.cases() for side in sides]
        return sum(len(prompt.encode()) + _TEMPLATE_BYTES + _GENERATED_BYTES for prompt in prompts)
    if sets := concept.prompts or concept.texts:
        texts = [*sets.positive, *sets.negative]
    else:
        texts = [pair.system + pair.prompt + pair.positive + pair.negative for pair in concept.pairs or ()]
    return sum(len(text.encode()) + _TEMPLATE_BYTES for text in texts)
