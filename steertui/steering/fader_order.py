"""Keep the order in which the app lists the faders, and which of them it hides. docs/files.md has the format."""

from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

import msgspec
from msgspec import structs

from steertui.common import paths
from steertui.steering import versioned_json
from steertui.steering.state import SteeringState

FORMAT = 1


class FaderOrder(msgspec.Struct, frozen=True):
    """It may name faders that the loaded model lacks, since all models share it."""

    format: int = FORMAT
    order: tuple[str, ...] = ()
    hidden: tuple[str, ...] = ()

    def sorted(self, names: Iterable[str]) -> list[str]:
        """Put names in the user's order. Those that have no place in it come last, in the order given."""
        places = {name: place for place, name in enumerate(self.order)}
        return sorted(names, key=lambda name: places.get(name, len(self.order)))

    def moved(self, name: str, past: str, names: Sequence[str]) -> "FaderOrder":
        """Move one of `names` just past another, up or down."""
        order = list(dict.fromkeys([*self.order, *names]))
        place = order.index(past)
        order.remove(name)
        order.insert(place, name)
        return structs.replace(self, order=tuple(order))

    def with_hidden(self, name: str, hidden: bool) -> "FaderOrder":
        others = tuple(other for other in self.hidden if other != name)
        return structs.replace(self, hidden=(*others, name) if hidden else others)

    def renamed(self, old: str, new: str, names: Sequence[str]) -> "FaderOrder":
        """Put a new name in the place that the old one has among `names`."""
        order = (name for name in dict.fromkeys([*self.order, *names]) if name != new)
        hidden = self.with_hidden(new, old in self.hidden).with_hidden(old, False).hidden
        return FaderOrder(order=tuple(new if name == old else name for name in order), hidden=hidden)

    def without(self, name: str) -> "FaderOrder":
        order = tuple(other for other in self.order if other != name)
        return structs.replace(self.with_hidden(name, False), order=order)


def in_use(state: SteeringState) -> set[str]:
    """List the faders that are away from their rest, even if muted, and those whose meter such a one goes by."""
    moved = {name: setting for name, setting in state.settings.items() if setting.moved}
    return {*moved, *(setting.meter for setting in moved.values() if setting.meter)}


def path() -> Path:
    return paths.home() / "faders.json"


def read() -> FaderOrder:
    return versioned_json.read(path(), FaderOrder(), FORMAT)


def update(change: Callable[[FaderOrder], FaderOrder]) -> FaderOrder:
    return versioned_json.update(path(), FaderOrder(), FORMAT, change)
