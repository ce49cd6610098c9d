"""Make a new direction from the sum or the difference of others, perhaps with one more projected out."""

import re
from collections.abc import Collection, Mapping, Sequence

import numpy as np

from steertui.common.errors import UserError, unknown
from steertui.directions.storage.stored_direction import StoredDirection
from steertui.model.backends.interface import Floats
from steertui.steering.meter import unit

Terms = Sequence[tuple[float, str]]
"""Each fader's name, after its factor."""

_NUMBER = r"(?:\d+\.?\d*|\.\d+)"
_NOTHING_LEFT = 1e-4


def parse(expression: str, known: Collection[str]) -> Terms:
    """Read an expression such as `joy + 0.5*pirate - formal`. A name may hold `-`, so the longest counts."""
    text = expression.lower().replace("−", "-").replace("×", "*").strip()
    names = "|".join(map(re.escape, sorted(known, key=len, reverse=True)))
    term = re.compile(rf"\s*([-+]?)\s*(?:({_NUMBER})\s*\*?\s*)??({names})(?:\s*\*\s*({_NUMBER}))?\s*(?=[-+]|$)")
    terms: list[tuple[float, str]] = []
    at = 0
    while at < len(text) or not terms:
        if not (match := term.match(text, at)):
            word = re.match(rf"\s*[-+]?\s*(?:{_NUMBER}\s*\*?\s*)?([^\W\d][\w.]*)", text[at:])
            if word and word[1] not in known:
                raise unknown("direction", word[1], known)
            raise UserError(f"Can't read {text[at:].strip()!r}. Write a sum such as 'joy + 0.5*pirate - formal'.")
        terms.append((float(f"{match[1]}{match[2] or 1}") * float(match[4] or 1), match[3]))
        at = match.end()
    return terms


def combined(
    terms: Terms, without: Sequence[str], stored: Mapping[str, StoredDirection], layers: Sequence[int] | None
) -> dict[int, Floats]:
    """Compute what the faders add together when each is at its factor. With `layers`, each is taken at those instead of
    its own."""
    pushes: dict[int, Floats] = {}
    sizes: dict[int, float] = {}
    for factor, name in terms:
        parts = [stored[name].by_layer.part(_checked(stored[name], layer)) for layer in layers or ()]
        for part in parts or stored[name].direction().parts():
            pushes[part.layer] = pushes.get(part.layer, np.float32(0)) + np.float32(factor * part.class_gap) * unit(
                part
            )
            sizes[part.layer] = sizes.get(part.layer, 0.0) + abs(factor) * part.class_gap
    for layer, push in pushes.items() if without else ():
        basis = np.stack([stored[name].by_layer.vectors[_checked(stored[name], layer)] for name in without], axis=1)
        pushes[layer] = push - basis @ np.linalg.lstsq(basis, push)[0]
    if not all(size < 1e15 for size in sizes.values()):
        raise UserError("Those factors are too large for a model's activations.")
    if not (
        left := {layer: push for layer, push in pushes.items() if np.linalg.norm(push) > _NOTHING_LEFT * sizes[layer]}
    ):
        raise UserError("Nothing is left of that: the directions cancel each other.")
    return left


def _checked(stored: StoredDirection, layer: int) -> int:
    if not stored.by_layer.class_gap[layer]:
        raise UserError(
            f"{stored.provenance.name} has no vector for layer {layer}. Choose one that it has, with --layer."
        )
    return layer
