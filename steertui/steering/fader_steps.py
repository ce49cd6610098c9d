"""Choose strengths that suit a direction's fluent range, for keys and sweeps."""

import math

from steertui.steering.state import LIMIT

Range = tuple[float, float]

_ROUND_STEPS = (0.02, 0.05, 0.1, 0.2, 0.25, 0.5, 1.0, 2.0, 5.0)


def fine_step(end: float) -> float:
    """Choose a round step of which about seven reach this end of a range."""
    return min(_ROUND_STEPS, key=lambda step: abs(math.log(7 * step / max(0.01, abs(end)))))


def stepped(value: float, sign: int, fluent: Range, coarse: bool) -> float:
    """Find the next mark up or down. Marks are counted from 0, so going back always lands exactly on 0."""
    low, high = fluent
    end = high if value > 0 or (value == 0 and sign > 0) else low
    step = max(0.01, abs(end)) / 2 if coarse else fine_step(end)
    marks = math.floor((sign * value + 1e-4) / step) + 1
    return max(-LIMIT, min(LIMIT, round(sign * marks * step, 4))) or 0.0


def sweep(fluent: Range, two_poles: bool) -> tuple[float, ...]:
    """Spread five strengths across the range."""
    low, high = fluent
    strengths = (low, low / 2, 0, high / 2, high) if two_poles else (0, high / 4, high / 2, high * 3 / 4, high)
    return tuple(round(float(strength), 4) for strength in strengths)
