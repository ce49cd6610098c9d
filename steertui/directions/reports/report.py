"""Describe a stored direction, as data and as text."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from steertui.common.text import aligned, bar, signed
from steertui.directions.storage.stored_direction import Evidence, StoredDirection
from steertui.model.setup import Precision
from steertui.model.sources.catalog import short_name
from steertui.steering.direction import Direction
from steertui.steering.state import setting_at

_METHODS = {
    "mean": "the difference of means",
    "trained": "the difference of means",
    "pca": "PCA",
    "logistic": "logistic regression",
}
_TOKENS = {
    "mean": "over their tokens",
    "last": "at their last token",
    "first_different": "at the first token that differs",
}


def summary(stored: StoredDirection, path: Path) -> dict[str, Any]:
    direction, setup = stored.direction(), stored.provenance.setup
    return {
        "name": direction.name,
        "model": setup.model,
        "revision": setup.revision,
        "dtype": setup.dtype,
        "quantize": setup.quantize,
        "gguf": setup.gguf,
        "path": str(path),
        "layer": direction.layer,
        "layers": sorted(part.layer for part in direction.parts()),
        "method": None if stored.provenance.origin else stored.provenance.concept.get("method", "mean"),
        "tokens": None if stored.provenance.origin else stored.provenance.concept.get("tokens", "mean"),
        "class_gap": direction.class_gap,
        "range": direction.range,
        "eased_range": direction.eased_range,
        "recommended": recommended_text(direction),
        "tuned_strength": direction.tuned,
        "tuned": None if direction.tuned is None else str(setting_at(direction.tuned, direction.tuned_as)),
        "calibrated": direction.calibrated,
        "verdict": direction.verdict,
        "evidence": (evidence := stored.calibration and stored.calibration.evidence),
        "advice": advice(evidence) if evidence else "",
    }


def listing(summaries: Sequence[dict[str, Any]], with_paths: bool = False) -> str:
    rows = [
        ("name", "model", "precision", "layer", "fluent range", "recommended", "verdict", "file" if with_paths else "")
    ]
    for entry in summaries:
        fluent, verdict = "not measured", "provisional"
        if entry["calibrated"]:
            fluent = _range_text(entry["range"]) if any(entry["range"]) else "none"
            verdict = entry["verdict"]
        precision = str(Precision(entry["dtype"], entry["quantize"], entry["gguf"]))
        path = entry["path"] if with_paths else ""
        place = (entry["name"], short_name(entry["model"]), precision, str(entry["layer"]))
        tuned = "" if entry["tuned_strength"] is None else f", tuned {entry['tuned']}"
        rows.append((*place, fluent, entry["recommended"] or "", verdict + tuned, path))
    return aligned(rows)


def overview(stored: StoredDirection, path: Path) -> str:
    direction, provenance = stored.direction(), stored.provenance
    rows = {
        "direction": f"{provenance.name}: {provenance.concept.get('description', '')}".rstrip(": "),
        "model": f"{provenance.setup.model} at {provenance.setup.revision[:12]}, {provenance.setup.precision}",
        "built": f"{provenance.built.astimezone():%Y-%m-%d %H:%M} from {_examples_text(stored)}",
        "layer": str(direction.layer) if direction.calibrated else f"{direction.layer} (provisional)",
        "class gap": f"{direction.class_gap:.4g}",
        "fluent range": _range_text(direction.range) if direction.calibrated else "not measured yet",
    }
    if direction.eased_range and direction.recommended_as != "add":
        rows["  when eased" if direction.mode == "ease" else f"  in {direction.mode}"] = _range_text(
            direction.eased_range
        )
    if recommended := recommended_text(direction):
        rows["recommended"] = recommended
    rows["verdict"] = direction.verdict
    if stored.by_layer.span:
        rows["layer"] = f"{', '.join(map(str, stored.by_layer.span))}; the meter reads {direction.layer}"
    if direction.trained:
        rows["layer"] += f", with trained pushes at {', '.join(str(part.layer) for part in direction.trained)}"
    if provenance.origin:
        rows["built"] = f"{provenance.built.astimezone():%Y-%m-%d %H:%M} from {provenance.origin.source}"
        if provenance.origin.kind != "probe":
            unit = f"an activation of {direction.feature.unit:g}" if direction.feature else "the vector as given"
            rows["class gap"] = f"none: strength 1 is {unit}, {direction.class_gap:.4g} long"
    if evidence := stored.calibration and stored.calibration.evidence:
        rows |= _evidence_rows(direction.verdict, evidence)
    if direction.tuned is not None:
        rows["tuned"] = str(setting_at(direction.tuned, direction.tuned_as))
    rows["file"] = str(path)
    return "\n".join(f"{label:<14}{text}" for label, text in rows.items())


def _examples_text(stored: StoredDirection) -> str:
    concept, by_layer = stored.provenance.concept, stored.by_layer
    sets = (
        concept.get("texts") or concept.get("prompts") or dict.fromkeys(("positive", "negative"), concept.get("pairs"))
    )
    positive, negative = len(sets["positive"] or by_layer.positive), len(sets["negative"] or by_layer.negative)
    method, tokens = _METHODS[concept.get("method", "mean")], _TOKENS[concept.get("tokens", "mean")]
    return f"{positive:,} positive and {negative:,} negative examples, by {method} {tokens}"


def recommended_text(direction: Direction) -> str | None:
    """Write the recommended setting as `--set` takes it."""
    if direction.recommended is None:
        return None
    return direction.recommended_as.replace(direction.mode, f"{direction.mode}:{direction.recommended:g}", 1)


def advice(evidence: Evidence) -> str:
    """Say why most of a fader's replies weren't good, and what to try. If most were, say nothing."""
    faults = evidence.faults
    if not faults or (evidence.works and evidence.steered.mean > 0.5):
        return ""
    of_all = f"of {evidence.prompts} replies"
    if max(evidence.control.mean, evidence.plain.mean) >= max(evidence.steered.mean, 0.3):
        return "Replies show the trait without this push too. Make the examples more extreme, or give a `scorer`."
    causes = {
        f"{faults.no_trait} {of_all} lacked the trait. Read the concept's examples, and make the trait plainer in "
        "them, or try a larger model.": faults.no_trait,
        f"{faults.broken} {of_all} broke down. Try a lower strength, or a larger model.": faults.broken,
        f"{faults.off_prompt} {of_all} no longer answered their prompt. Try a lower strength, or examples that answer "
        "while they show the trait.": faults.off_prompt or 0,
    }
    return max(causes, key=causes.__getitem__)


def _evidence_rows(verdict: str, evidence: Evidence) -> dict[str, str]:
    faults = evidence.faults
    setting = "the recommended setting" if faults else signed(evidence.strength)
    good, shown = (" are good replies", " show the trait") if faults else ("", "")
    rows = {
        "verdict": f"{verdict} (at {setting}, on {evidence.prompts} unseen prompts; 95% intervals)",
        "  steered": f"{evidence.steered}{good}",
        "  control": f"{evidence.control}{shown}, beaten by {evidence.over_control}",
        "  plain": f"{evidence.plain}{shown}, beaten by {evidence.over_plain}",
    }
    if faults and faults.off_prompt is None:
        rows["  unchecked"] = "whether the replies answered their prompts: there was no sentence encoder"
    return rows | ({"what to try": advice(evidence)} if advice(evidence) else {})


def plot(stored: StoredDirection) -> str:
    columns, chosen = stored.curves(), stored.direction().layer
    lines = ["  layer  " + "".join(f"{title:<23}" for title in columns).rstrip()]
    for layer in range(len(stored.by_layer.class_gap)):
        cells = (f"{bar(stat[layer] / max(*stat, 1e-9), 12)} {stat[layer]:<10.3g}" for stat in columns.values())
        lines.append(f"{'▸' if layer == chosen else ' '} {layer:>5}  {''.join(cells).rstrip()}")
    return "\n".join(lines)


def _range_text(ends: Sequence[float]) -> str:
    if not any(ends):
        return "none: every strength that was tried broke the replies"
    return f"{signed(ends[0])} to {signed(ends[1])}"
