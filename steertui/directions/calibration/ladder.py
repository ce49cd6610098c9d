"""The strengths that calibration tries. A rung is an index into them."""

import math

LADDER = (0.2, 0.3, 0.4, 0.5, 0.6, 0.8, 1.0, 1.2, 1.5, 1.8, 2.2, 2.6, 3.2, 4.0, 5.0, 6.5, 8.0, 10.0, 12.5)


def nearest_rung(strength: float) -> int:
    return min(range(len(LADDER)), key=lambda rung: abs(math.log(LADDER[rung] / max(abs(strength), 1e-6))))


def within(rung: int) -> int:
    return max(0, min(len(LADDER) - 1, rung))
