"""Which faders there are, in the user's order, and which of them the pane lists."""

from collections.abc import Callable, Iterable

from steertui.common.errors import UserError
from steertui.runtime.service import Service
from steertui.runtime.service_events import FaderRemoved
from steertui.steering import fader_order
from steertui.steering.fader_order import FaderOrder


class FaderList:
    def __init__(self, service: Service) -> None:
        self._service = service
        self._order = FaderOrder()
        try:
            self._order = fader_order.read()
        except UserError as error:
            service.warn(str(error))
        self.reload()

    def reload(self) -> None:
        self.names: list[str] = []
        """Every fader, hidden or not."""
        self.include([*self._service.names(), *self._service.statuses])

    def include(self, names: Iterable[str]) -> None:
        if new := [name for name in dict.fromkeys(names) if name not in self.names]:
            self.names = self._order.sorted([*self.names, *new])

    def is_hidden(self, name: str) -> bool:
        return name in self._order.hidden

    def listed(self, selected: str = "") -> list[str]:
        """List the faders for the pane. A hidden one is among them while it is selected or in use."""
        needed = {selected, *fader_order.in_use(self._service.steering.state)}
        return [name for name in self.names if name in needed or not self.is_hidden(name)]

    def first(self) -> str:
        return (self.listed() or self.names)[0]

    def set_hidden(self, name: str, hidden: bool) -> None:
        self._update(lambda order: order.with_hidden(name, hidden))

    def move(self, name: str, past: str) -> None:
        self._update(lambda order: order.moved(name, past, self.names))

    def follow(self, removed: FaderRemoved) -> None:
        """Keep a renamed fader in its old place. A shipped one has only been copied, so the original is hidden."""
        old, new, before = removed.name, removed.new_name, self.names
        self.reload()
        self._update(lambda order: order.renamed(old, new, before) if new else order.without(old))
        if new and old in self.names:
            self.set_hidden(old, True)

    def _update(self, change: Callable[[FaderOrder], FaderOrder]) -> None:
        self._order = fader_order.update(change)
        self.names = self._order.sorted(self.names)
