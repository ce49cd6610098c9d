"""Define what the worker reports to a front end besides the events of a reply. None of it is logged."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, TypeAlias

from steertui.directions.status import BuildStatus
from steertui.engine.record.events import Event
from steertui.engine.record.transcript import Transcript
from steertui.engine.requests import Request
from steertui.model.setup import LoadOptions, Setup
from steertui.saes.feature import FeatureMatch

if TYPE_CHECKING:
    from steertui.directions.reports.card import Card


@dataclass(frozen=True)
class ModelOffer:
    """One line of the model picker."""

    model: str
    name: str
    download: float
    """The bytes to download, or 0 if the model is cached."""
    memory: float
    problem: str
    """In two words, why it wouldn't load."""
    how: str = ""
    """How it would run, if not unquantized on the chosen device."""
    gated: bool = False
    recommended: bool = False
    source: str = ""
    """For a GGUF model that is on this machine already, the program or cache that has it."""


@dataclass(frozen=True)
class ModelsSurveyed:
    machine: str
    offers: tuple[ModelOffer, ...]


@dataclass(frozen=True)
class Progressed:
    """The progress of loading a model, or of a prefill."""

    doing: str
    progress: float | None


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
    """Whether it is the presenter's open session, and not a visitor's."""


@dataclass(frozen=True)
class VisitorArrived:
    """A visitor's turn begins. Each later `VisitorEvent` belongs to this transcript, which the receiver may keep."""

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
    """It is False if the failure is the log's own."""


@dataclass(frozen=True)
class TopicChecked:
    """The judge has read a finished reply of the open session."""

    reply: int
    off_topic: bool


@dataclass(frozen=True)
class FaderRemoved:
    """A fader has been deleted, or renamed."""

    name: str
    new_name: str = ""


@dataclass(frozen=True)
class Confirming:
    name: str
    progress: float


@dataclass(frozen=True)
class Confirmed:
    """The answer to "is this real?". Without evidence, the verdict says why the confirmation couldn't run."""

    name: str
    verdict: str
    evidence: str = ""
    works: bool = False


@dataclass(frozen=True)
class CardMade:
    """The answer to a request for a direction's card. Without a card, `problem` says why there is none."""

    card: "Card | None" = None
    problem: str = ""


@dataclass(frozen=True)
class FeatureQuery:
    """A query for an SAE's features: those that fire on the last of `tokens` or on `text`, or have `search` in their
    label. With `add`, it asks for that feature to become a fader."""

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
    matches: tuple[FeatureMatch, ...] | None = None
    added: str = ""
    failed: bool = False


_AboutModel: TypeAlias = ModelsSurveyed | Progressed | ModelLoaded | LoadFailed
_AboutSession: TypeAlias = SessionSwitched | SessionLogged | VisitorArrived | VisitorEvent | RequestRefused
_AboutFaders: TypeAlias = BuildStatus | FaderRemoved | Confirming | Confirmed | CardMade | FeaturesFound
ServiceEvent: TypeAlias = Event | _AboutModel | _AboutSession | _AboutFaders | TopicChecked | Failed
Listener: TypeAlias = Callable[[ServiceEvent], None]
