"""Describe a stored direction, as data and as text."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from steertui.common.text import aligned, bar, signed
from steertui.directions.stored_direction import StoredDirection
from steertui.model.catalog import short_name
from steertui.model.setup import Precision


def summary(record: StoredDirection, path: Path) -> dict[str, Any]:
    direction, setup = record.direction(), record.provenance.setup
    return {
        "name": direction.name,
        "model": setup.model,
        "revision": setup.revision,
        "dtype": setup.dtype,
        "quantize": setup.quantize,
        "path": str(path),
        "layer": direction.layer,
        "layers": sorted(it.layer for it in direction.parts()),
        "class_gap": direction.class_gap,
        "range": direction.range,
        "tuned_strength": direction.tuned,
        "calibrated": direction.calibrated,
        "verdict": direction.verdict,
        "evidence": record.calibration and record.calibration.evidence,
    }


def listing(summaries: Sequence[dict[str, Any]], with_paths: bool = False) -> str:
    rows = [("name", "model", "precision", "layer", "fluent range", "verdict", "file" if with_paths else "")]
    for it in summaries:
        fluent = _range(it["range"]) if any(it["range"]) else "none"
        verdict = it["verdict"] if it["calibrated"] else "provisional"
        precision = str(Precision(it["dtype"], it["quantize"]))
        rows.append(
            (
                it["name"],
                short_name(it["model"]),
                precision,
                str(it["layer"]),
                fluent if it["calibrated"] else "not measured",
                verdict,
                it["path"] if with_paths else "",
            )
        )
    return aligned(rows)


def overview(record: StoredDirection, path: Path) -> str:
    direction, about = record.direction(), record.provenance
    rows = {
        "direction": f"{about.name}: {about.concept.get('description', '')}".rstrip(": "),
        "model": f"{about.setup.model} at {about.setup.revision[:12]}, {about.setup.precision}",
        "built": f"{about.built.astimezone():%Y-%m-%d %H:%M} from {len(record.by_layer.positive)} positive and "
        f"{len(record.by_layer.negative)} negative examples",
        "layer": f"{direction.layer}{' (provisional)' * (not direction.calibrated)}",
        "class gap": f"{direction.class_gap:.4g}",
        "fluent range": _range(direction.range) if direction.calibrated else "not measured yet",
        "verdict": direction.verdict,
    }
    if record.by_layer.span:
        rows["layer"] = f"{', '.join(map(str, record.by_layer.span))}; the meter reads {direction.layer}"
    if about.origin:
        rows["built"] = f"{about.built.astimezone():%Y-%m-%d %H:%M} from {about.origin.source}"
        if about.origin.kind != "probe":
            unit = f"an activation of {direction.feature.unit:g}" if direction.feature else "the vector as given"
            rows["class gap"] = f"none: strength 1 is {unit}, {direction.class_gap:.4g} long"
    if evidence := record.calibration and record.calibration.evidence:
        rows["verdict"] += f" (at {signed(evidence.strength)}, on {evidence.prompts} unseen prompts; 95% intervals)"
        rows["  steered"] = str(evidence.steered)
        rows["  control"] = f"{evidence.control}, beaten by {evidence.over_control}"
        rows["  plain"] = f"{evidence.plain}, beaten by {evidence.over_plain}"
    if direction.tuned is not None:
        rows["tuned"] = signed(direction.tuned)
    rows["file"] = str(path)
    return "\n".join(f"{label:<14}{text}" for label, text in rows.items())


def plot(record: StoredDirection) -> str:
    built, chosen = record.by_layer, record.direction().layer
    columns = {
        "class gap": built.class_gap,
        "cosine agreement": built.agreement,
        "d′ (held out)": built.d_prime,
    }
    lines = ["  layer  " + "".join(f"{title:<23}" for title in columns).rstrip()]
    for layer in range(len(built.class_gap)):
        cells = (f"{bar(it[layer] / max(it.max(), 1e-9), 12)} {it[layer]:<10.3g}" for it in columns.values())
        lines.append(f"{'▸' if layer == chosen else ' '} {layer:>5}  {''.join(cells).rstrip()}")
    return "\n".join(lines)


def _range(ends: Sequence[float]) -> str:
    if not any(ends):
        return "none: every strength that was tried broke the replies"
    return f"{signed(ends[0])} to {signed(ends[1])}"
