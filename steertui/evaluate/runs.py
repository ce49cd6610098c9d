"""The file of all that tuning and confirming found for one concept on one model. docs/goals.md has the format."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import msgspec
from filelock import FileLock, Timeout
from msgspec import Struct, field

from steertui.common import files, paths
from steertui.common.digest import digest
from steertui.common.errors import UserError, cannot_write
from steertui.directions.storage import store
from steertui.directions.storage.stored_direction import LayerVectors
from steertui.engine.options import Options
from steertui.model.setup import Setup
from steertui.scoring.statistics import Estimate
from steertui.trials.cache import Cache, Samples

FORMAT = 1


class Cell(Struct, frozen=True):
    """The scores of one layer and strength, on as many tuning prompts as it had before it was dropped."""

    layer: int
    strength: float
    prompts: int
    steered: Estimate
    control: Estimate
    plain: Estimate

    @property
    def advantage(self) -> float:
        return self.steered.mean - max(self.control.mean, self.plain.mean)


class Tuning(Struct, frozen=True):
    winner: Cell
    cells: tuple[Cell, ...]


class Run(Struct):
    format: int
    tuned_on: set[str] = set()
    """Every prompt that any tuning has seen, normalised."""
    tunings: dict[str, Tuning] = {}
    """The tunings, by a digest of all that the search depends on."""
    confirmations: list[tuple[str, str]] = field(default_factory=list, name="looks")
    """Digests of each set of confirmation prompts, and of what was confirmed on it."""
    samples: Samples = field(default_factory=dict, name="notes")


class _Version(Struct):
    format: int


def conditions(options: Options, by_layer: LayerVectors) -> str:
    """Digest a direction and the options of its replies. Stored tunings are found by this, so it must not change."""
    sampling = options.sampling()
    fields = {name: getattr(options, name) for name in ("system", "scope", "thinking", "max_tokens")}
    fields |= {"temperature": sampling.temperature, **sampling.truncations()}
    fields |= {"seed": options.seed, "repetition_penalty": options.repetition_penalty}
    fields |= {} if options.loop_guard == 1 else {"loop_guard": options.loop_guard}
    vectors = by_layer.vectors.tobytes(), by_layer.class_gap.tobytes()
    return digest((msgspec.Raw(msgspec.json.encode(fields)), *vectors, *by_layer.span, *by_layer.trained))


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


def cache_of(path: Path, run: Run) -> Cache:
    """Make the cache of a run's trials. Saving it saves the whole run."""
    return Cache(run.samples, lambda: files.replace(path, msgspec.json.encode(run, order="deterministic")))
