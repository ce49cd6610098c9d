"""What the worker tells a front end besides the events of a reply. None of it is logged."""

from dataclasses import dataclass
from pathlib import Path
from typing import TypeAlias

from steertui.directions.hits import Hit
from steertui.directions.status import Status
from steertui.engine.events import Event
from steertui.engine.requests import Request
from steertui.engine.transcript import Transcript
from steertui.model.setup import Choice, Quantize, Setup


@dataclass(frozen=True)
class Offer:
    """One line of the model picker."""

    model: str
    name: str
    download: float
    """Bytes. 0 if it is cached."""
    memory: float
    fits: bool
    quantize: Quantize
    gated: bool
    recommended: bool


@dataclass(frozen=True)
class Surveyed:
    machine: str
    offers: tuple[Offer, ...]


@dataclass(frozen=True)
class Progressed:
    """Loading a model, or reading a prompt."""

    doing: str
    share: float | None


@dataclass(frozen=True)
class Loaded:
    setup: Setup
    choice: Choice


@dataclass(frozen=True)
class LoadFailed:
    problem: str


@dataclass(frozen=True)
class Switched:
    """Events from here on belong to this transcript, which the receiver may keep."""

    transcript: Transcript


@dataclass(frozen=True)
class Logged:
    """A session's file has changed enough to list it again."""

    path: Path
    own: bool = True
    """The presenter's open one, not a guest's."""


@dataclass(frozen=True)
class Arrived:
    """A guest's turn begins. What is overheard from here on belongs to this transcript, which the receiver may keep."""

    who: str
    transcript: Transcript


@dataclass(frozen=True)
class Overheard:
    event: Event


@dataclass(frozen=True)
class Refused:
    request: Request
    problem: str


@dataclass(frozen=True)
class Failed:
    problem: str
    logging: bool = True
    """False if it is the log that failed."""


@dataclass(frozen=True)
class Checking:
    name: str
    share: float


@dataclass(frozen=True)
class Checked:
    """The answer to "is this real?". Without evidence, the verdict says why the test couldn't run."""

    name: str
    verdict: str
    evidence: str = ""
    works: bool = False


@dataclass(frozen=True)
class Query:
    """About an SAE's features: which fire on the last of some tokens or on a text, or have words in their label.
    Or that one is to become a fader."""

    sae: str
    labels: str
    tokens: tuple[int, ...] = ()
    text: str = ""
    search: str = ""
    add: int | None = None


@dataclass(frozen=True)
class Found:
    """The answer to a query, or how far that has come."""

    note: str = ""
    hits: tuple[Hit, ...] | None = None
    added: str = ""
    failed: bool = False


News: TypeAlias = (
    Event
    | Status
    | Surveyed
    | Progressed
    | Loaded
    | LoadFailed
    | Switched
    | Logged
    | Arrived
    | Overheard
    | Refused
    | Failed
    | Checking
    | Checked
    | Found
)
