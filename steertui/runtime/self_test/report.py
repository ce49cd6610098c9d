"""The result of the self-test, in a form that can be pasted into a public bug report."""

import getpass
import re
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

import huggingface_hub
from msgspec import Struct

from steertui.common.text import one_line


class Outcome(Struct, frozen=True):
    name: str
    passed: bool
    detail: str


class Report(Struct, frozen=True):
    versions: dict[str, str]
    os: str
    processor: str
    device: str
    model: str
    revision: str
    precision: str
    kernel: str
    threads: int
    tokens_per_second: float | None
    """The speed with every lane and the shadow, or None if no reply could be generated."""
    promises: list[Outcome]
    passed: bool

    def text(self) -> str:
        speed = self.tokens_per_second
        facts = {
            "versions": ", ".join(f"{name} {number}" for name, number in self.versions.items()),
            "OS": self.os,
            "processor": self.processor,
            "device": self.device,
            "model": f"{self.model} at {self.revision[:12]}",
            "precision": self.precision,
            "kernel": self.kernel,
            "threads": str(self.threads),
            "speed": "not measured" if speed is None else f"{speed:.1f} tokens a second, with all lanes",
        }
        lines = [*(f"{label:<14}{one_line(fact)}" for label, fact in facts.items()), ""]
        for outcome in self.promises:
            lines.append(f"{outcome.name:<14}{'ok' if outcome.passed else 'FAILED':<8}{one_line(outcome.detail)}")
        return "\n".join(lines)


def anonymous(text: str, folders: Mapping[Path, str]) -> str:
    """Take the hub token, the user's name and their home out of a text, and put a label in place of each folder."""
    with suppress(OSError):
        if token := huggingface_hub.get_token():
            text = text.replace(token, "<token>")
    labels = {str(folder): label for folder, label in folders.items()}
    with suppress(RuntimeError):  # A user in a container may have neither a home nor a name.
        labels.setdefault(str(Path.home()), "~")
    for folder in sorted(labels, key=len, reverse=True):
        if Path(folder).name:  # A home that is the root would match every path.
            text = text.replace(folder, labels[folder])
    with suppress(KeyError, OSError, ImportError):
        text = re.sub(rf"(?i)(?<![^\W_]){re.escape(getpass.getuser())}(?![^\W_])", "<user>", text)
    return text
