"""Keep the replies of trials, so that each is generated once and an interrupted search goes on where it was."""

from collections.abc import Callable
from typing import TypeAlias

from msgspec import Struct, field, structs

from steertui.common.digest import digest
from steertui.engine.options import Options
from steertui.steering import easing, fader_order
from steertui.steering.state import SteeringState


class Case(Struct, frozen=True, omit_defaults=True):
    """What tells apart the samples of one key."""

    prompt: str
    seed: int | None = None
    system: str = ""
    layer: int = 0
    strength: float = 0.0
    eased: bool = False
    """Only earlier releases wrote these three. `evaluate/earlier_runs.py` reads them."""


class Sample(Struct, omit_defaults=True):
    """The reply that one trial gave."""

    case: Case
    thinking: str
    answer: str
    tokens: tuple[int, ...]
    """The end token is left out."""
    capped: bool
    fluent: bool | None = None
    """Whether the reply reads as language to its end, or None until something depends on that."""
    traits: dict[str, tuple[float, float]] = {}
    """The traits of the answer and the thinking, by the judge's key. A failed judgement leaves nothing here."""
    stretches_checked: bool = False
    """Only earlier releases wrote this, where `fluent` took each stretch of the reply into account."""
    gains: tuple[float, ...] = field(default=(), name="shares")
    """Each token's mean gain, if a fader varied."""


Samples: TypeAlias = dict[str, list[Sample]]


def key(options: Options, state: SteeringState, watched: bool) -> str:
    """Digest all that a trial's reply depends on, apart from the model, its prompt and its seed."""
    usual, active = structs.asdict(Options()), state.active()
    chosen = {
        name: value for name, value in structs.asdict(options).items() if value != usual[name] and name != "lanes"
    }
    used = {name: state.directions.get(name) for name in fader_order.in_use(SteeringState(active))}
    vectors = {name: (it.parts(), len(it.trained), it.feature) for name, it in used.items() if it}
    gains = {name: (it.baseline, easing.USUAL) for name, it in used.items() if it and state.setting(name).varies}
    return digest((chosen, active, vectors, gains, watched))


class Cache:
    def __init__(self, samples: Samples | None = None, save: Callable[[], None] = lambda: None) -> None:
        """`samples` grows in place, and `save` is called whenever it has."""
        self._samples, self.save = {} if samples is None else samples, save
        self._by_case = {(name, sample.case): sample for name, kept in self._samples.items() for sample in kept}

    def find(self, name: str, case: Case) -> Sample | None:
        return self._by_case.get((name, case))

    def add(self, name: str, sample: Sample) -> None:
        if self._by_case.setdefault((name, sample.case), sample) is sample:
            self._samples.setdefault(name, []).append(sample)
