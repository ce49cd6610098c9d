"""Compare runs of lm-evaluation-harness on one task of two choices: `python scripts/compare_scores.py FOLDER...`.

Each folder is the `--output_path` of a run with `--log_samples`. Differences are from the first run.
"""

import json
import sys
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from steertui.common.text import markdown_table
from steertui.scoring.statistics import estimate


def log_likelihoods(folder: Path) -> NDArray[np.float64]:
    """Read the scores of a folder's latest run, as [items, choices]."""
    lines = max(folder.rglob("samples_*.jsonl")).read_text("utf-8").splitlines()
    samples = sorted(map(json.loads, lines), key=lambda sample: sample["doc_id"])
    return np.array([[float(value) for value, _ in sample["filtered_resps"]] for sample in samples])


def main(folders: list[Path]) -> None:
    reference = log_likelihoods(folders[0])
    rows = [["run", "`acc`", "change in the first choice's lead, in nats", "largest change of a log-likelihood"]]
    for folder in folders:
        scores = log_likelihoods(folder)
        change = scores - reference
        accuracy = estimate((scores[:, 0] >= scores[:, 1]).astype(float).tolist())
        lead = str(estimate((change[:, 0] - change[:, 1]).tolist())) if change.any() else ""
        rows.append([folder.name, str(accuracy), lead, f"{abs(change).max():.2g}" if change.any() else ""])
    print(markdown_table(rows))


if __name__ == "__main__":
    main([Path(argument) for argument in sys.argv[1:]])
