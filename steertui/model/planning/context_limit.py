"""Turn the room that memory leaves for a cache into a context limit, alike for every back end."""

import math

LANES = 4
"""Memory is planned for a reply with this many lanes, each of which has a row of the cache."""
GOOD_TOKENS = 2048
"""The context that a memory plan aims for."""


def within(room: float, longest: int, asked: int | None) -> int:
    """Give the asked limit, or else the largest power of two within `room` tokens. `longest` is the model's own."""
    affordable = longest if room >= longest else 1 << int(math.log2(room))
    return min(asked or affordable, longest)
