"""What the worker tells a front end besides the events of a reply. None of it is logged."""

from dataclasses import dataclass
from pathlib import Path
from typing import TypeAlias

from steertui.directions.status import BuildStatus
from steertui.engine.events import Event
from steertui.engine.requests import Request
from steertui.engine.transcript import Transcript
from steertui.model.setup import LoadOptions, Quantize, Setup
from steertui.saes.feature import FeatureMatch


@dataclass(frozen=True)
class ModelOffer:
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
class ModelsSurveyed:
    machine: str
    offers: tuple[ModelOffer, ...]


@dataclass(frozen=True)
class Progressed:
    """Loading a model, or reading a prompt."""

    doing: str
    share: float | None


@dataclass(frozen=True)
class ModelLoaded:
    setup: Setup
    load_options: LoadOptions


@dataclass(frozen=True)
class LoadFailed:
    problem: str


@dataclass(frozen=True)
class SessionSwitched:
    """Events from here on belong to this transcript, which the receiver may keep."""

    transcript: Transcript


@dataclass(frozen=True)
class SessionLogged:
    """A session's file has changed enough to list it again."""

    path: Path
    own: bool = True
    """The presenter's open one, not a guest's."""


@dataclass(frozen=True)
class VisitorArrived:
    """A guest's turn begins. What is overheard from here on belongs to this transcript, which the receiver may keep."""

    who: str
    transcript: Transcript


@dataclass(frozen=True)
class VisitorEvent:
    event: Event


@dataclass(frozen=True)
class RequestRefused:
    request: Request
    problem: str


@dataclass(frozen=True)
class Failed:
    problem: str
    logging: bool = True
    """False if it is the log that failed."""


@dataclass(frozen=True)
class Confirming:
    name: str
    share: float


@dataclass(frozen=True)
class Confirmed:
    """The answer to "is this real?". Without evidence, the verdict says why the test couldn't run."""

    name: str
    verdict: str
    evidence: str = ""
    works: bool = False


@dataclass(frozen=True)
class FeatureQuery:
    """About an SAE's features: which fire on the last of some tokens or on a text, or have words in their label.
    Or that one is to become a fader."""

    sae: str
    labels: str
    tokens: tuple[int, ...] = ()
    text: str = ""
    search: str = ""
    add: int | None = None


@dataclass(frozen=True)
class FeaturesFound:
    """The answer to a query, or how far that has come."""

    note: str = ""
    hits: tuple[FeatureMatch, ...] | None = None
    added: str = ""
    failed: bool = False


ServiceEvent: TypeAlias = (
    Event
    | BuildStatus
    | ModelsSurveyed
    | Progressed
    | ModelLoaded
    | LoadFailed
    | SessionSwitched
    | SessionLogged
    | VisitorArrived
    | VisitorEvent
    | RequestRefused
    | Failed
    | Confirming
    | Confirmed
    | FeaturesFound
)
