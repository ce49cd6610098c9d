"""Long jobs are generators that yield after each forward pass, so that a caller can pause or drop them."""

from collections.abc import Callable, Generator
from typing import TypeAlias, TypeVar

T = TypeVar("T")

Job: TypeAlias = Generator[float, None, T]
"""A generator that yields the progress, from 0 to 1, and returns its result."""
ProgressCallback: TypeAlias = Callable[[str, float | None], None]
"""A callback that is told what is happening, and the progress if that is known."""


def run_to_end(job: Job[T], report: Callable[[float], object] = lambda progress: None) -> T:
    while True:
        try:
            report(next(job))
        except StopIteration as stop:
            result: T = stop.value
            return result


def subjob(job: Job[T], start: float, end: float) -> Job[T]:
    """Run `job` as the stretch from `start` to `end` of a longer job."""
    while True:
        try:
            progress = next(job)
        except StopIteration as stop:
            result: T = stop.value
            return result
        yield start + progress * (end - start)
