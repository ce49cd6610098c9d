"""The file of all that tuning and confirming found for one concept on one model. docs/goals.md has the format."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import msgspec
from filelock import FileLock, Timeout
from msgspec import Struct, field

from steertui.common import files, paths
from steertui.common.errors import UserError, cannot_write
from steertui.directions.storage import store
from steertui.directions.trial import Trial
from steertui.model.setup import Setup
from steertui.scoring.fluency import STRETCH
from steertui.scoring.statistics import Estimate

FORMAT = 1


class Sample(Struct, omit_defaults=True):
    """The reply that one trial gave."""

    trial: Trial = field(name="case")
    thinking: str
    answer: str
    tokens: tuple[int, ...]
    capped: bool
    fluent: bool | None = None
    """Whether the reply is fluent, or None until a score depends on that."""
    traits: dict[str, tuple[float, float]] = {}
    """The traits of the answer and the thinking, by a digest of the scorer. A failed judgement leaves nothing here."""
    stretches_checked: bool = False
    """Whether `fluent` takes each stretch of the reply into account."""
    shares: tuple[float, ...] = ()
    """The share of an eased push that each token got."""

    @property
    def needs_fluency_check(self) -> bool:
        return self.fluent is None or (self.fluent and len(self.tokens) > STRETCH and not self.stretches_checked)


class Cell(Struct, frozen=True):
    """The scores of one layer and strength, on as many tuning prompts as it had before it was dropped."""

    layer: int
    strength: float
    prompts: int
    steered: Estimate
    control: Estimate
    plain: Estimate

    @property
    def gain(self) -> float:
        return self.steered.mean - max(self.control.mean, self.plain.mean)


class Tuning(Struct, frozen=True):
    winner: Cell
    cells: tuple[Cell, ...]


class Run(Struct):
    format: int
    tuned_on: set[str] = set()
    """The gist of every prompt that any tuning has seen."""
    tunings: dict[str, Tuning] = {}
    """The tunings, by a digest of all that the search depends on."""
    looks: list[tuple[str, str]] = []
    """Digests of each set of confirmation prompts, and of what was confirmed on it."""
    samples: dict[str, list[Sample]] = field(default_factory=dict, name="notes")
    """The samples, by a digest of the direction and the decoding settings."""


class _Version(Struct):
    format: int


def path_for(setup: Setup, concept: str) -> Path:
    return paths.home() / "runs" / store.folder_for(setup).name / f"{concept}.json"


@contextmanager
def opened(path: Path) -> Iterator[Run]:
    """Lock a run and read it. One job at a time holds a run, so that none overwrites another's replies."""
    lock = FileLock(path.with_name(f".{path.stem}.lock"), thread_local=False)
    try:
        lock.acquire(blocking=False)
    except Timeout:
        raise UserError(f"Another steertui is testing {path.stem} on this model. Wait for it to end.") from None
    except OSError as error:
        raise UserError(cannot_write(path, error)) from None
    try:
        yield read(path)
    finally:
        lock.release()


def read(path: Path) -> Run:
    if not path.exists():
        return Run(FORMAT)
    data = path.read_bytes()
    try:
        if (version := msgspec.json.decode(data, type=_Version).format) != FORMAT:
            raise UserError(f"{path} has run format {version}, and this steertui reads {FORMAT}. Upgrade steertui.")
        return msgspec.json.decode(data, type=Run)
    except msgspec.DecodeError as error:
        raise UserError(f"{path} is damaged ({error}). Move it away to start again.") from None


def write(path: Path, run: Run) -> None:
    files.replace(path, msgspec.json.encode(run, order="deterministic"))
