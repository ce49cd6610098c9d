"""A feature of an SAE that a search has found. Imports nothing slow."""

from dataclasses import dataclass

from steertui.text import one_line


@dataclass(frozen=True)
class Hit:
    index: int
    label: str
    activation: float | None = None
    token: str = ""
    """Where in a text it fires most."""

    def __str__(self) -> str:
        fired = "" if self.activation is None else f"{self.activation:>8.4g} on {f'‘{one_line(self.token)}’':<14}"
        return f"{self.index:>7} {fired} {self.label}".rstrip()
