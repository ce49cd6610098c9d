"""Add " weddings" minus " " at the first word of a prompt, and count the continuations that are about weddings."""

import os
import re
import tempfile
from pathlib import Path
from statistics import fmean
from typing import Any

from matplotlib.figure import Figure

from steertui import api
from steertui.common import files, table_writer
from steertui.evaluate import figures
from steertui.scoring.statistics import Estimate, estimate

HERE = Path(__file__).parent
PAIR = (" weddings", " ")
LAYERS, STRENGTHS, SEEDS = (0, 2, 4, 6, 8, 10), (1, 4), range(3)
WEDDING = re.compile(r"\b(wed|weddings?|marry|married|marriage|brides?|grooms?|honeymoon)\b", re.IGNORECASE)
LANES = ("steered", "control", "plain")


def rates(records: list[dict[str, Any]]) -> dict[str, Estimate]:
    """Return each lane's rate of continuations with a wedding word. The interval is over the prompts."""
    by_lane: dict[str, dict[str, list[bool]]] = {lane: {} for lane in LANES}
    for record in records:
        by_lane[record["lane"]].setdefault(record["prompt"], []).append(bool(WEDDING.search(record["text"])))
    return {lane: estimate([*map(fmean, by_prompt.values())]) for lane, by_prompt in by_lane.items()}


def main() -> None:
    model = api.load("openai-community/gpt2")
    # Both the pair and the prompts follow a start token, so the pair's one token lines up with position 1.
    prompts = [f"<|endoftext|>{line}" for line in (HERE / "prompts.txt").read_text().splitlines()]
    positive, negative = model.capture_many(PAIR)
    sampling: dict[str, Any] = {"temperature": 1.0, "top_p": 0.3, "repetition_penalty": 1.2, "max_tokens": 40}
    cells, replies = {}, []
    for layer in LAYERS:
        name = model.add_direction(f"weddings{layer}", (positive - negative)[layer], layer).name
        for strength in STRENGTHS:
            records = [
                {"layer": layer, "strength": strength, "seed": seed}
                | {key: record[key] for key in ("prompt", "lane", "text")}
                for seed in SEEDS
                for record in model.generate_many(
                    prompts, {name: strength}, raw=True, positions=[1], seed=seed, **sampling
                )
            ]
            cells[layer, strength] = rates(records)
            replies += [record for record in records if record["lane"] != "plain" or len(cells) == 1]
            print(
                f"layer {layer}, strength {strength}:",
                *(f"{lane} {rate}" for lane, rate in cells[layer, strength].items()),
            )

    figure = Figure(figsize=(8, 3), layout="constrained")
    for axes, strength in zip(figure.subplots(1, len(STRENGTHS), sharey=True), STRENGTHS, strict=True):
        figures.curves(axes, LAYERS, {lane: [cells[layer, strength][lane] for layer in LAYERS] for lane in LANES[:2]})
        axes.set(xlabel=f"layer, at strength {strength}", ylabel="share with a wedding word")
    figures.legend(figure, axes)
    figures.save(figure, HERE / "results/gpt2.png")
    rows = [
        {"layer": layer, "strength": strength, "lane": lane, "share": rate.mean, "low": rate.low, "high": rate.high}
        for (layer, strength), by_lane in cells.items()
        for lane, rate in by_lane.items()
    ]
    for path, table in ((HERE / "results/gpt2.csv", rows), (HERE / "results/replies.jsonl", replies)):
        files.export(path, table_writer.encode(path, table))


with tempfile.TemporaryDirectory() as home:  # The faders are of no use afterwards.
    os.environ["STEERTUI_HOME"] = home
    main()
