"""Find the SAE file that a user names, on disk or on the hub. From a repository of many, only that one is fetched."""

import re
from collections.abc import Iterable
from pathlib import Path

from steertui.common import paths
from steertui.common.errors import UserError
from steertui.common.jobs import ProgressCallback

_WEIGHTS = re.compile(r"(^|/)(layer\d+\.sae\.pt|params\.safetensors|sae_weights\.safetensors|[^/]*-l\d+\.pth?)$")
_SETTINGS = {"params.safetensors": "config.json", "sae_weights.safetensors": "cfg.json"}
_SHOWN = 6


def layer_in(name: str) -> int | None:
    numbers = re.findall(r"(?:layers?[_.]?|blocks\.|-l)(\d+)", name)
    return int(numbers[-1]) if numbers else None


def locate(typed: str, report: ProgressCallback) -> tuple[Path, str]:
    """Return the file, and a source that names only it. `typed` is a file, folder or hub id, perhaps with `:WHICH`."""
    place, which = typed.strip(), ""
    if not paths.from_user(place).exists() and ":" in place:
        place, _, which = place.rpartition(":")
    # Links aren't resolved: the hub's cache links each file to a nameless one, and the name holds the layer.
    path = paths.from_user(place).absolute()
    if place and path.is_dir():
        path /= _choose(place, (file.relative_to(path).as_posix() for file in path.rglob("*")), which)
    if place and path.is_file():
        return path, str(path)
    if not re.fullmatch(r"\w[\w.-]*/[\w.-]+", place):
        raise UserError(f"Can't find the SAE {place!r}. Give a file, a folder, or a hub id such as owner/name:12.")

    from steertui.model.sources import hub

    if _WEIGHTS.search(which) and (cached := hub.cached_file(place, which)):
        return cached, f"{place}:{which}"
    report(f"Looking up {place}", None)
    names = hub.file_names(place)
    name = _choose(place, names, which)
    settings = _SETTINGS.get(Path(name).name)
    needed = [Path(name).with_name(settings).as_posix(), name] if settings else [name]
    wanted = [file for file in needed if file in names]
    return hub.fetch(place, wanted, lambda progress: report(f"Downloading {name}", progress)), f"{place}:{name}"


def _choose(place: str, names: Iterable[str], which: str) -> str:
    saes = sorted(name for name in names if _WEIGHTS.search(name))
    if not saes:
        raise UserError(f"{place} holds no SAE in the layout of Qwen-Scope, Gemma Scope 2, Goodfire or SAELens.")
    if which.isdecimal():
        matches = [name for name in saes if layer_in(name) == int(which)]
        # Gemma Scope has many SAEs for a layer, so prefer the usual one of the residual stream.
        for usual in ("resid_post", "width_16k", "l0_medium", "resid_post/"):
            matches = [name for name in matches if usual in name] or matches
    else:
        exact = [name for name in saes if which.strip("/") in (name, name.rpartition("/")[0])]
        matches = exact if which and exact else [name for name in saes if which in name]
    if len(matches) == 1:
        return matches[0]
    choices = matches or saes
    listed = ", ".join(choices[:_SHOWN])
    if len(choices) > _SHOWN:
        listed += f" and {len(choices) - _SHOWN} more"
    problem = f"has {len(matches)} SAEs that could be meant" if matches else f"has no SAE for {which!r}"
    raise UserError(f"{place} {problem}. After a colon, add a layer's number or one of: {listed}.")
