"""The grid of strengths that calibration searches."""

import math

STRENGTHS = (0.2, 0.3, 0.4, 0.5, 0.6, 0.8, 1.0, 1.2, 1.5, 1.8, 2.2, 2.6, 3.2, 4.0, 5.0, 6.5, 8.0, 10.0, 12.5)


def nearest(strength: float, steps: int = 0) -> float:
    """Find the grid's nearest size to a strength, and go this many steps up from there, as far as the grid reaches."""
    size = min(STRENGTHS, key=lambda other: abs(math.log(other / max(abs(strength), 1e-6))))
    return STRENGTHS[max(0, min(len(STRENGTHS) - 1, STRENGTHS.index(size) + steps))]
