"""Look through an SAE's features on a model, and put one on a fader."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from steertui.common.errors import UserError
from steertui.common.jobs import Job, ProgressCallback
from steertui.concepts.concept import Concept
from steertui.directions.exchange import imports
from steertui.directions.storage import store
from steertui.directions.storage.stored_direction import Origin, StoredDirection
from steertui.model.activations import each_token
from steertui.model.model import Model
from steertui.saes import labels as labelling
from steertui.saes import layouts
from steertui.saes.feature import FeatureMatch
from steertui.saes.sae import Sae

SHOWN = 30
_POSITIONS_AT_ONCE = 64


@dataclass(frozen=True)
class Features:
    model: Model
    sae: Sae
    labels: dict[int, str]

    @classmethod
    def open(cls, model: Model, sae: str, labels: Path | None, report: ProgressCallback) -> "Features":
        loaded = layouts.load(sae, report)
        if loaded.encoder.shape[1] != model.hidden_size or loaded.layer >= model.layer_count:
            raise UserError(
                f"{loaded.source} reads layer {loaded.layer} of a model {loaded.encoder.shape[1]} wide, and this one "
                f"has layers 0 to {model.layer_count - 1} and is {model.hidden_size} wide."
            )
        return cls(model, loaded, labelling.read(labels, loaded) if labels else {})

    def search(self, typed: str) -> list[FeatureMatch]:
        """Find a feature by number, or those whose label has every word: whole words first, then short labels."""
        if typed.strip().isdecimal() and len(typed) < 12:
            return [FeatureMatch(self._checked_index(int(typed)), self.labels.get(int(typed), ""))]
        if not self.labels:
            raise UserError("Searching needs a file of labels. Without one, give a feature's number, or a text.")
        words = set(typed.casefold().split())
        matches = []
        for index, label in self.labels.items():
            if all(word in label.casefold() for word in words):
                matches.append(FeatureMatch(index, label))
        matches.sort(key=lambda match: (-len(words & set(match.label.casefold().split())), len(match.label)))
        return matches[:SHOWN]

    def on_text(self, text: str) -> Job[list[FeatureMatch]]:
        if not (ids := self.model.chat.encode(text)):
            raise UserError("The text is empty.")
        return self.on_tokens((*self.model.chat.start_token(), *ids), first=1)

    def on_tokens(self, ids: Sequence[int], first: int) -> Job[list[FeatureMatch]]:
        """List the features that fire most on any token from `first` on, in the unsteered model."""
        (hidden,) = yield from each_token(self.model, ids, [self.sae.layer])
        peaks, positions = np.zeros_like(self.sae.bias), np.zeros(len(self.sae.bias), int)
        for start in range(first, len(ids), _POSITIONS_AT_ONCE):
            fired = self.sae.encode(hidden[start : start + _POSITIONS_AT_ONCE])
            positions = np.where(fired.max(0) > peaks, start + fired.argmax(0), positions)
            peaks = np.maximum(peaks, fired.max(0))
            yield 1.0
        best = [int(index) for index in np.argsort(-peaks, kind="stable")[:SHOWN] if peaks[index] > 0]
        matches = []
        for index in best:
            token = self.model.chat.piece(ids[positions[index]])
            matches.append(FeatureMatch(index, self.labels.get(index, ""), float(peaks[index]), token))
        return matches

    def add(self, index: int, name: str | None = None, concept: Concept | None = None) -> Job[StoredDirection]:
        """Put a feature on a fader. Strength 1 is a round activation that pushes about as far as a usual class gap."""
        sae, label = self.sae, self.labels.get(self._checked_index(index), "")
        if not (length := float(np.linalg.norm(sae.decoder[index]))):
            raise UserError(f"Feature {index} is dead: its decoder is 0.")
        name = imports.unused_name(name or self._default_name(index))
        (gap,) = yield from imports.usual_gaps(self.model, [sae.layer])
        # An SAE that normalizes its input has an output scaled to match, which adding must make up for.
        scale = 1.0 if sae.scaling == "none" else float(gap) / imports.USUAL_GAP / self.model.hidden_size**0.5
        unit = imports.round_number(float(gap) / length / scale)
        origin = Origin("feature", f"feature {index} of {sae.source}", sae.feature(index, unit, scale))
        pushes = {sae.layer: np.float32(unit * scale) * sae.decoder[index]}
        poles = ("", label) if label else None
        imported = imports.ImportedVector(name, origin, pushes, label, poles, concept=concept)
        return (yield from imports.store_import(self.model, imported))

    def _checked_index(self, index: int) -> int:
        if not 0 <= index < len(self.sae.bias):
            raise UserError(f"This SAE has features 0 to {len(self.sae.bias) - 1}, not {index}.")
        return index

    def _default_name(self, index: int) -> str:
        """Name a feature by its layer and number, and also by its SAE if another SAE's feature has that name."""
        name = f"l{self.sae.named_layer}f{index}"
        if (path := store.imports_folder(self.model.setup) / f"{name}.safetensors").exists():
            feature = store.read(path).direction().feature
            return name if feature and feature.digest == self.sae.digest else f"{name}-{self.sae.digest[:4]}"
        return name
