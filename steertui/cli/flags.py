"""Flags that several commands share."""

import glob
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, make_dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, TypeAlias, TypeVar

from cyclopts import Parameter

from steertui.common import paths
from steertui.common.errors import UserError, unknown
from steertui.concepts import concept_files
from steertui.engine.options import CHAT, DEFAULTS, PROMPT, Options, Place, Scope, offered_in
from steertui.model import setup
from steertui.model.sources.catalog import ALIASES
from steertui.steering.direction import checked_name
from steertui.steering.state import Setting, parse_settings, split_assignment

if TYPE_CHECKING:
    from cyclopts.completion import CompletionContext

F = TypeVar("F")


def _complete_path(typed: str, suffix: str) -> list[str]:
    folder, slash, start = typed.rpartition("/")
    matches = paths.from_user(folder + slash).glob(f"{glob.escape(start) or '[!.]'}*")
    names = [
        f"{path.name}/" if path.is_dir() else path.name
        for path in matches
        if path.is_dir() or path.name.endswith(suffix)
    ]
    return [folder + slash + name for name in names]


def names_or_paths(names: Callable[[], Iterable[str]], suffix: str = "") -> Parameter:
    """Make the shell completion for a value that is one of some names, a folder, or a file that ends in `suffix`."""

    def complete(context: "CompletionContext") -> list[str]:
        choices = _complete_path(context.incomplete, suffix)
        if len(choices) == 1 and choices[0].endswith("/"):  # With one choice alone, a shell would end the word.
            choices += _complete_path(choices[0], suffix)
        return [*names(), *choices]

    return Parameter(completer=complete)


A_MODEL = names_or_paths(lambda: ALIASES, suffix=".gguf")
A_CONCEPT = names_or_paths(concept_files.available)
A_FADER = Parameter(completer=lambda _: sorted(concept_files.fader_names()))

_MODEL = Parameter(help="An alias (tiny, smol, qwen8b, ...), a hub id, a folder or a GGUF model.")
Model: TypeAlias = Annotated[str, _MODEL, A_MODEL]
AnyModel: TypeAlias = Annotated[str | None, _MODEL, A_MODEL]
Assignment: TypeAlias = Annotated[
    str, Parameter(help="Such as joy=1.5, joy=ease:3, joy=clamp:0.5 or joy=ablate."), A_FADER
]
Directions: TypeAlias = Annotated[
    Sequence[str],
    Parameter(help="NAME, or NAME=PATH for a direction or concept file. Repeatable.", show_default=False),
    A_FADER,
]
ControlFile: TypeAlias = Annotated[Path | None, Parameter(help="The file that was given to --control, if any was.")]
Control: TypeAlias = Annotated[Path | None, Parameter(help="A control file to apply and watch.")]
_SAE = Parameter(help="A sparse autoencoder: a file, a folder or a hub id, perhaps with :LAYER.", show_default=False)
Sae: TypeAlias = Annotated[str, _SAE]
Labels: TypeAlias = Annotated[Path | None, Parameter(help="The SAE's labels, as Neuronpedia exports them.")]
ScoredBy: TypeAlias = Annotated[
    str | None, Parameter(help="A concept that scores its replies, so that it gets a verdict."), A_CONCEPT
]
Columns: TypeAlias = Annotated[
    str, Parameter(help="Which column is which, as in positive=kind,negative=blunt,prompt=query.", show_default=False)
]
Sample: TypeAlias = Annotated[str | None, Parameter(help="How many rows of a large file to take, or all.")]
Host: TypeAlias = Annotated[str, Parameter(help="The address to listen on. 0.0.0.0 lets your network in.")]
Port: TypeAlias = Annotated[int, Parameter(help="The port to listen on. 0 is any free one.")]
HOST, PORT = "127.0.0.1", 8765
Json: TypeAlias = Annotated[bool, Parameter(help="Print one JSON object.", show_default=False)]


@Parameter(name="*")
@dataclass(frozen=True)
class LoadFlags:
    """The flags that go with `--model`."""

    device: Annotated[str, Parameter(help="auto, cpu, mps, cuda or cuda:N.")] = "auto"
    dtype: Annotated[setup.Dtype, Parameter(help="The precision.")] = "auto"
    quantize: Annotated[setup.Quantize, Parameter(help="Round the weights. auto does so only to fit.")] = "auto"
    context: Annotated[int | None, Parameter(help="The most tokens to read. By default, as many as fit.")] = None

    def of(self, model: str | None) -> setup.LoadOptions:
        if self.context is not None and self.context < 16:
            raise UserError(f"--context is 16 tokens or more, not {self.context}.")
        return setup.LoadOptions(model or "", self.device, self.dtype, quantize=self.quantize, context=self.context)


AUTO = LoadFlags()


def _with_option_flags(place: Place) -> Callable[[type[F]], type[F]]:
    """Make a decorator that gives a class a flag for each option of that place. One that isn't given is None."""
    fields: list[tuple[str, Any, None]] = []
    for name, option in offered_in(place).items():
        default = option.unset or (option.limits and getattr(DEFAULTS, name))
        flag = Parameter(help=option.help if default is None else f"{option.help} [default: {default}]")
        fields.append((name, Annotated[(str if option.parse else option.kind) | None, flag], None))
    own = {"__module__": __name__}  # cyclopts would take a class of the module `types` for a single value.
    return lambda base: Parameter(name="*")(make_dataclass(base.__name__, fields, bases=(base,), namespace=own))


@_with_option_flags(CHAT)
class GenerationFlags:
    scope: Scope | None

    def options(self) -> Options:
        return DEFAULTS.requested(**vars(self))


@_with_option_flags(PROMPT)
class PromptFlags:
    positions: str | None

    def added_to(self, options: Options) -> Options:
        return options.changed(**vars(self))


USUAL, TEMPLATED = GenerationFlags(), PromptFlags()


def extra_faders(typed: Sequence[str]) -> dict[str, Path | None]:
    """Check what `--direction` names before any model loads, and give each fader's file, if it has one."""
    faders: dict[str, Path | None] = {}
    for argument in typed:
        name, equals, typed_path = argument.partition("=")
        name = checked_name(name)
        path = paths.from_user(typed_path) if equals else None
        if path and not path.is_file():
            raise UserError(f"--direction {argument}: {path} is not a file.")
        if path:
            concept_files.remember(name)
        elif name not in concept_files.fader_names():
            raise unknown("direction", name, concept_files.fader_names())
        faders[name] = path
    return faders


def assignments(typed: Sequence[str], known: Collection[str]) -> dict[str, str]:
    """Split each NAME=X, and check its name."""
    by_name = dict(map(split_assignment, typed))
    for name in by_name:
        if name not in known:
            raise unknown("direction", name, known)
    return by_name


def settings(typed: Sequence[str], known: Collection[str]) -> dict[str, Setting]:
    parsed = parse_settings(assignments(typed, known))
    check_meters(parsed.values(), known)
    return parsed


def check_meters(given: Iterable[Setting | None], known: Collection[str]) -> None:
    for setting in given:
        if setting and setting.meter and setting.meter not in known:
            raise unknown("direction", setting.meter, known)
