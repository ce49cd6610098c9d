"""Define how a reply is generated, apart from its steering. Every lane gets the same options.

Each field of `Options` declares one option. The flags, the config file, the settings form, goal files, the HTTP API
and the Python interface all follow from those declarations.
"""

import re
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from enum import Flag, auto
from types import NoneType
from typing import Any, Literal, TypeAlias, TypeVar, get_args

from msgspec import Struct, structs

from steertui.common.errors import UserError
from steertui.engine import lanes
from steertui.model import sampling_settings
from steertui.model.sampling_settings import GREEDY, SamplingName, SamplingSettings

T = TypeVar("T")
Scope: TypeAlias = Literal["generated", "last", "all"]
_MAX_TOKENS = {False: 512, True: 8192}
"""The usual limit, by whether the reply thinks. The thinking counts toward it."""


class Place(Flag):
    """Where an option may be given. The Python interface takes them all."""

    CHAT = auto()  # A flag of `chat`, `generate` and `serve`, a key of the config file, and a field of the form.
    PROMPT = auto()  # A flag of the commands that are given their prompts.
    GOAL = auto()
    HTTP = auto()


CHAT, PROMPT, GOAL, HTTP = Place


@dataclass(frozen=True)
class Option:
    help: str
    limits: tuple[float, float] | None = None
    unset: str = ""
    """What holds if the option isn't given, where no one value says that."""
    parse: Callable[[Any], object] | None = None
    """For a list, this reads it from a text or from its items."""
    label: str = ""
    kind: Any = None
    """The field's type, without None."""
    places: Place = CHAT


_DECLARED: list[Option] = []


def _option(default: T, places: Place, help: str, **more: Any) -> T:
    """Declare a field of `Options`. `more` has further fields of its `Option`."""
    _DECLARED.append(Option(help, places=places, **more))
    return default


def _sampling_option(label: str, help: str, unset: str = "off") -> Any:
    """`SamplingSettings` has the limits of these. None stands for one that the user has not given."""
    return _option(None, CHAT | HTTP, help, label=label, unset=f"{unset}; with thinking, the model's own")


def parse_positions(typed: str | Sequence[int]) -> tuple[int, ...]:
    """Read a choice such as `1-3,-1`, or a list of numbers."""
    if not isinstance(typed, str):
        return tuple(sorted(set(typed)))
    positions: set[int] = set()
    for part in typed.replace("−", "-").split(","):
        if not (match := re.fullmatch(r"\s*(-\d{1,5})\s*|\s*(\d{1,5})\s*(?:[-–]\s*(\d{1,5})\s*)?", part)):
            raise UserError(f"Positions are such as 1, 1-3 or 0,-1, where -1 is the last token. {typed!r} is not.")
        first, last = sorted((int(match[1] or match[2]), int(match[1] or match[3] or match[2])))
        positions.update(range(first, last + 1))
    return tuple(sorted(positions))


class Options(Struct, frozen=True):
    """Sessions log these fields, and stored runs are keyed by them, so their order and their types are fixed."""

    system: str = _option("", CHAT | GOAL, "Instructions that the model reads before the chat.", label="System prompt")
    scope: Scope = _option(
        "generated",
        CHAT | GOAL,
        "`last` steers the prompt's last token too, and `all` all of it.",
        unset="generated; for requests to /v1, last",
    )
    thinking: bool = _option(
        False, CHAT | GOAL, "Let a reasoning model think aloud. It does nothing for a model that wasn't trained to."
    )
    max_tokens: int = _option(
        _MAX_TOKENS[False],
        CHAT | GOAL,
        "The longest that a reply may be. A token is about 3/4 of a word.",
        limits=(1, 1_000_000),
        unset=f"{_MAX_TOKENS[False]}; with thinking, {_MAX_TOKENS[True]}",
    )
    temperature: float | None = _sampling_option("Temperature", "The higher, the more random the reply.", "0, greedy")
    top_k: int | None = _sampling_option("Top-k", "Draw from this many of the likeliest tokens. 0 is off.")
    top_p: float | None = _sampling_option("Top-p", "Draw from the top tokens whose odds sum to this. 1 is off.")
    min_p: float | None = _sampling_option("Min-p", "Skip tokens below this times the top one's odds. 0 is off.")
    seed: int = _option(0, CHAT, "Seeds the draws and the random control.", limits=(0, 2**32 - 1))
    repetition_penalty: float = _option(
        1.0, CHAT | GOAL | HTTP, "Above 1, every lane avoids tokens that it has seen. 1 is off.", limits=(0.1, 10)
    )
    loop_guard: float = _option(
        1.0, CHAT | GOAL, "A repetition penalty that acts only while a fader pushes. 1 is off.", limits=(0.1, 10)
    )
    lanes: tuple[str, ...] | None = _option(
        None, CHAT, f"Any of {','.join(lanes.KINDS)}.", unset="all but asked", parse=lanes.parse
    )
    raw: bool = _option(False, PROMPT, "Send the text as it is, with no chat template.")
    prefill: str = _option("", PROMPT, "A text to start the reply with. It counts as part of the prompt.")
    positions: tuple[int, ...] = _option(
        (), PROMPT, "Push only these tokens of the prompt, from 0, as in 1-3 or --positions=-1.", parse=parse_positions
    )
    frequency_penalty: float = _option(0.0, HTTP, "A logit loses this for each use of its token.", limits=(-2, 2))
    presence_penalty: float = _option(0.0, HTTP, "A logit loses this once its token is used.", limits=(-2, 2))

    def __post_init__(self) -> None:
        for name, option in OPTIONS.items():
            if option.limits and (value := getattr(self, name)) is not None:
                low, high = option.limits
                if not low <= value <= high:
                    raise UserError(f"{option.label} must be from {low:,} to {high:,}, not {value}. {option.help}")
        self.sampling()  # This checks the four settings.
        lanes.chosen_kinds(self.lanes)  # This checks the names.
        if self.positions and self.scope != "generated":
            raise UserError("Positions say by themselves where to push. Leave out the scope.")
        if self.thinking and (self.raw or self.prefill):
            raise UserError("A raw text or a prefill leaves a model no place to think. Turn thinking off.")

    def changed(self, **changes: Any) -> "Options":
        """Apply what a user has asked for. A value of None changes nothing.

        A repetition penalty that is given is the only penalty, unless a loop guard is given with it.
        """
        given = {name: value for name, value in changes.items() if value is not None}
        if "repetition_penalty" in given:
            given.setdefault("loop_guard", 1.0)
        for name, option in OPTIONS.items():
            if option.parse and name in given:
                given[name] = option.parse(given[name])
        return structs.replace(self, **given)

    def requested(self, **changes: Any) -> "Options":
        """Apply changes as `changed` does, but let the token limit follow thinking unless one is given."""
        return self.changed(max_tokens=token_limit(self.max_tokens, bool(changes.get("thinking")))).changed(**changes)

    @property
    def pushes_prompt(self) -> bool:
        """Whether any of the prompt is pushed, and so the reply's first token."""
        return self.scope != "generated" or bool(self.positions)

    def pushed_positions(self, length: int) -> Collection[int]:
        """List the positions that are pushed in a prompt of this length."""
        if outside := [position for position in self.positions if not -length <= position < length]:
            raise UserError(f"There is no position {outside[0]}: the prompt has {length:,} tokens, counted from 0.")
        if self.positions:
            return {position % length for position in self.positions}
        return range({"generated": length, "last": length - 1, "all": 0}[self.scope], length)

    def unpushed_start(self, prompt: Sequence[int]) -> Sequence[int]:
        """Return the start of a prompt that every lane reads unsteered, which a shadow's cache may stand in for."""
        return () if self.positions else prompt[: {"generated": None, "last": -1, "all": 0}[self.scope]]

    def where(self) -> str:
        return f"prompt positions {', '.join(map(str, self.positions))}" if self.positions else f"scope {self.scope}"

    def sampling(self, defaults: SamplingSettings = GREEDY) -> SamplingSettings:
        """Work out the draw's settings. `defaults` fills in those that were not given, unless a temperature was."""
        settings = structs.asdict(defaults if self.temperature is None else GREEDY)
        for name in sampling_settings.NAMES:
            if (value := getattr(self, name)) is not None:
                settings[name] = value
        return SamplingSettings(**settings)

    def with_sampling(self, sampling: SamplingSettings) -> "Options":
        return structs.replace(self, **structs.asdict(sampling))

    def sampling_not_given(self) -> tuple[SamplingName, ...]:
        return tuple(name for name in sampling_settings.NAMES if getattr(self, name) is None)

    def additive_penalties(self) -> dict[str, float]:
        """Pick those of the frequency and the presence penalty that are not off."""
        both = {"frequency penalty": self.frequency_penalty, "presence penalty": self.presence_penalty}
        return {name: penalty for name, penalty in both.items() if penalty}

    def penalties(self) -> str:
        by_name = {"repetition penalty": self.repetition_penalty, "loop guard": self.loop_guard}
        return ", ".join(f"{name} {penalty:g}" for name, penalty in (by_name | self.additive_penalties()).items())


def token_limit(limit: int, thinking: bool) -> int:
    """Work out the limit once thinking is turned on or off. The usual one follows that, and any other stays."""
    return _MAX_TOKENS[thinking] if limit == _MAX_TOKENS[not thinking] else limit


def offered_in(place: Place) -> dict[str, Option]:
    return {name: option for name, option in OPTIONS.items() if place in option.places}


def _completed(declared: Option, field: structs.FieldInfo) -> Option:
    kind = get_args(field.type)[0] if NoneType in get_args(field.type) else field.type
    return replace(declared, kind=kind, label=declared.label or field.name.replace("_", " ").capitalize())


OPTIONS = {field.name: _completed(it, field) for it, field in zip(_DECLARED, structs.fields(Options), strict=True)}
DEFAULTS = Options(loop_guard=1.15)
"""What a user gets without asking. docs/measurements.md gives the reason for this loop guard."""
