"""Describe a stored direction, as data and as text."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from steertui.common.text import aligned, bar, signed
from steertui.directions.stored_direction import StoredDirection
from steertui.model.catalog import short_name
from steertui.model.setup import Precision


def summary(stored: StoredDirection, path: Path) -> dict[str, Any]:
    direction, setup = stored.direction(), stored.provenance.setup
    return {
        "name": direction.name,
        "model": setup.model,
        "revision": setup.revision,
        "dtype": setup.dtype,
        "quantize": setup.quantize,
        "path": str(path),
        "layer": direction.layer,
        "layers": sorted(part.layer for part in direction.parts()),
        "class_gap": direction.class_gap,
        "range": direction.range,
        "tuned_strength": direction.tuned,
        "calibrated": direction.calibrated,
        "verdict": direction.verdict,
        "evidence": stored.calibration and stored.calibration.evidence,
    }


def listing(summaries: Sequence[dict[str, Any]], with_paths: bool = False) -> str:
    rows = [("name", "model", "precision", "layer", "fluent range", "verdict", "file" if with_paths else "")]
    for entry in summaries:
        fluent, verdict = "not measured", "provisional"
        if entry["calibrated"]:
            fluent = _range_text(entry["range"]) if any(entry["range"]) else "none"
            verdict = entry["verdict"]
        precision = str(Precision(entry["dtype"], entry["quantize"]))
        path = entry["path"] if with_paths else ""
        rows.append((entry["name"], short_name(entry["model"]), precision, str(entry["layer"]), fluent, verdict, path))
    return aligned(rows)


def overview(stored: StoredDirection, path: Path) -> str:
    direction, provenance = stored.direction(), stored.provenance
    rows = {
        "direction": f"{provenance.name}: {provenance.concept.get('description', '')}".rstrip(": "),
        "model": f"{provenance.setup.model} at {provenance.setup.revision[:12]}, {provenance.setup.precision}",
        "built": f"{provenance.built.astimezone():%Y-%m-%d %H:%M} from {len(stored.by_layer.positive)} positive and "
        f"{len(stored.by_layer.negative)} negative examples",
        "layer": str(direction.layer) if direction.calibrated else f"{direction.layer} (provisional)",
        "class gap": f"{direction.class_gap:.4g}",
        "fluent range": _range_text(direction.range) if direction.calibrated else "not measured yet",
        "verdict": direction.verdict,
    }
    if stored.by_layer.span:
        rows["layer"] = f"{', '.join(map(str, stored.by_layer.span))}; the meter reads {direction.layer}"
    if provenance.origin:
        rows["built"] = f"{provenance.built.astimezone():%Y-%m-%d %H:%M} from {provenance.origin.source}"
        if provenance.origin.kind != "probe":
            unit = f"an activation of {direction.feature.unit:g}" if direction.feature else "the vector as given"
            rows["class gap"] = f"none: strength 1 is {unit}, {direction.class_gap:.4g} long"
    if evidence := stored.calibration and stored.calibration.evidence:
        rows["verdict"] += f" (at {signed(evidence.strength)}, on {evidence.prompts} unseen prompts; 95% intervals)"
        rows["  steered"] = str(evidence.steered)
        rows["  control"] = f"{evidence.control}, beaten by {evidence.over_control}"
        rows["  plain"] = f"{evidence.plain}, beaten by {evidence.over_plain}"
    if direction.tuned is not None:
        rows["tuned"] = signed(direction.tuned)
    rows["file"] = str(path)
    return "\n".join(f"{label:<14}{text}" for label, text in rows.items())


def plot(stored: StoredDirection) -> str:
    by_layer, chosen = stored.by_layer, stored.direction().layer
    columns = {
        "class gap": by_layer.class_gap,
        "cosine agreement": by_layer.agreement,
        "d′ (held out)": by_layer.d_prime,
    }
    lines = ["  layer  " + "".join(f"{title:<23}" for title in columns).rstrip()]
    for layer in range(len(by_layer.class_gap)):
        cells = (f"{bar(stat[layer] / max(stat.max(), 1e-9), 12)} {stat[layer]:<10.3g}" for stat in columns.values())
        lines.append(f"{'▸' if layer == chosen else ' '} {layer:>5}  {''.join(cells).rstrip()}")
    return "\n".join(lines)


def _range_text(ends: Sequence[float]) -> str:
    if not any(ends):
        return "none: every strength that was tried broke the replies"
    return f"{signed(ends[0])} to {signed(ends[1])}"
