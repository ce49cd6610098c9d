"""What the command line asks the app to open."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from steertui.engine.options import DEFAULTS, Options
from steertui.model.setup import LoadOptions
from steertui.runtime.pace import FULL_SPEED
from steertui.sessions.reader import Session


@dataclass(frozen=True)
class Launch:
    load_options: LoadOptions
    """The model to load, and how. If it names no model, the picker opens."""
    options: Options = DEFAULTS
    extra: Mapping[str, Path | None] = field(default_factory=dict)
    control: Path | None = None
    browse: bool = False
    """Whether to start in the list of sessions, or in `session`, and load no model unless a session is resumed."""
    session: Session | None = None
    sae: str = ""
    labels: Path | None = None
    links: str = ""
    """Where the visitor's page and the desk are, if they are served."""
    visitors_link: str = ""
    public: bool = False
    """Whether other devices can open the visitors' link."""
    pace: float | None = FULL_SPEED
    """The most tokens a second. With None, only a newcomer's first reply is slowed."""
