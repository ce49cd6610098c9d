"""A probe's result in plain words, as a table, and as a folder with a figure."""

from dataclasses import dataclass
from pathlib import Path

import msgspec
from matplotlib.figure import Figure

from steertui.common import files
from steertui.common.text import aligned, bar, counted, fenced
from steertui.evaluate import figures
from steertui.evaluate.probes.data import Data
from steertui.evaluate.probes.fit import KEYWORDS, SHUFFLED, WORDS, Evaluation, Probe
from steertui.model.setup import Setup

FORMAT = 1
_FILES = ("probe.json", "probe.md", "probe.png")


def verdict(test: Evaluation) -> str:
    if test.auroc.high < 0.5:
        return "The probe reads this set backwards: it is worse than chance."
    if test.auroc.low <= 0.5:
        return "The probe is no better than chance here, so it doesn't beat the words."
    word_baselines = [name for name in (WORDS, KEYWORDS) if name in test.baselines]
    if unbeaten := [name for name in word_baselines if test.baselines[name].difference.low <= 0]:
        reason = f"it isn't shown to do better than the {' or the '.join(unbeaten)}"
        return f"The probe doesn't beat the words: {reason}. It may be reading only the wording."
    if test.baselines[SHUFFLED].difference.low <= 0:
        return "The probe beats the words, but isn't shown to do better than one fitted on shuffled labels."
    return "The probe beats the words, and shuffled labels."


def check_folder(folder: Path) -> None:
    files.check_report_folder(folder, _FILES, lambda text: b'"held_out"' in text, "probe")


@dataclass(frozen=True)
class Report:
    probe: Probe
    data: Data
    other: Data | None
    setup: Setup
    settings: dict[str, object]

    def tests(self) -> dict[str, Evaluation]:
        by_title = {f"Held out from {self.data.path.name}": self.probe.held_out}
        if self.other and self.probe.other:
            by_title[f"Tested on {self.other.path.name}"] = self.probe.other
        return by_title

    def as_data(self) -> dict[str, object]:
        def described(test: Evaluation | None) -> object:
            return test and msgspec.structs.asdict(test) | {"verdict": verdict(test)}

        return {
            "format": FORMAT,
            "setup": self.setup,
            "labels": dict(zip(("negative", "positive"), self.data.labels, strict=True)),
            **self.settings,
            "layer": self.probe.layer,
            "trained_on": len(self.probe.trained_on),
            "cross_validated": self.probe.cross_validated,
            "held_out": described(self.probe.held_out),
            "test_on": described(self.probe.other),
        }

    def text(self) -> str:
        probe, tests = self.probe, self.tests()
        negative, positive = self.data.labels
        rows = [["  layer", "held-out AUROC", "", *(["on the second set", ""] if probe.other else [])]]
        for layer in range(len(probe.cross_validated)):
            row = [f"{'▸' if layer == probe.layer else ' '} {layer:>5}"]
            for test in tests.values():
                row += [str(test.by_layer[layer]), bar(test.by_layer[layer].mean, 10)]
            rows.append(row)
        blocks = [
            aligned(rows),
            f"{positive!r} against {negative!r}. Layer {probe.layer} was chosen by cross-validation on the "
            f"{len(probe.trained_on)} training examples. Intervals are 95%.",
        ]
        for title, test in tests.items():
            table = [["", "AUROC", "probe less this"], ["probe", str(test.auroc), ""]]
            for name, baseline in test.baselines.items():
                table.append([name, str(baseline.auroc), str(baseline.difference)])
            heading = f"{title}: {counted(test.examples, 'example')} in {counted(test.groups, 'group')}"
            blocks.append(f"{heading}\n{aligned(table)}\n{verdict(test)}")
        if not probe.other:
            blocks.append("Words and meaning go together in most sets. --test-on takes one in which they come apart.")
        return "\n\n".join(blocks)

    def write(self, folder: Path) -> Path:
        data, page, image = (folder / name for name in _FILES)
        files.export(data, msgspec.json.format(msgspec.json.encode(self.as_data())) + b"\n")
        figure = Figure(figsize=(1 + 4.5 * len(self.tests()), 3.2), layout="constrained")
        panels = figure.subplots(1, len(self.tests()), sharey=True, squeeze=False)[0]
        for axes, (title, test) in zip(panels, self.tests().items(), strict=True):
            figures.curve(axes, "probe", range(len(test.by_layer)), test.by_layer)
            for (name, baseline), dashes in zip(test.baselines.items(), ("--", "-.", ":"), strict=False):
                axes.axhline(baseline.auroc.mean, color="#5b6275", linestyle=dashes, linewidth=1, label=name)
            axes.axvline(self.probe.layer, color="#00000020", linewidth=6)
            axes.set_title(title, fontsize=10, parse_math=False)
            axes.set_xlabel("layer (the chosen one is shaded)")
        panels[0].set_ylabel("AUROC, with 95% interval")
        figures.legend(figure, panels[0])
        figures.save(figure, image)
        body = f"{self.setup.model} at {self.setup.revision[:12]}, {self.setup.precision}\n\n{self.text()}"
        files.export(page, f"# Probe\n\n![AUROC by layer]({image.name})\n\n{fenced(body)}\n".encode())
        return page
