"""From what a user types to one SAE's file, on disk or from the hub. Only that one is fetched."""

import re
from collections.abc import Iterable
from pathlib import Path

from steertui.common import paths
from steertui.common.errors import UserError
from steertui.common.jobs import Report

_WEIGHTS = re.compile(r"(^|/)(layer\d+\.sae\.pt|params\.safetensors|sae_weights\.safetensors|[^/]*-l\d+\.pth?)$")
_SETTINGS = {"params.safetensors": "config.json", "sae_weights.safetensors": "cfg.json"}
_SHOWN = 6


def layer_in(name: str) -> int | None:
    found = re.findall(r"(?:layers?[_.]?|blocks\.|-l)(\d+)", name)
    return int(found[-1]) if found else None


def locate(typed: str, report: Report) -> tuple[Path, str]:
    """The file, and a source that names just it. `typed` is a file, folder or hub id, perhaps with `:WHICH`."""
    place, which = typed.strip(), ""
    if not paths.from_user(place).exists() and ":" in place:
        place, _, which = place.rpartition(":")
    # Not resolved: the hub's cache links each file to one without a name, and the name holds the layer.
    path = paths.from_user(place).absolute()
    if place and path.is_dir():
        path /= _choose(place, (it.relative_to(path).as_posix() for it in path.rglob("*")), which)
    if place and path.is_file():
        return path, str(path)
    if not re.fullmatch(r"\w[\w.-]*/[\w.-]+", place):
        raise UserError(f"Can't find the SAE {place!r}. Give a file, a folder, or a hub id such as owner/name:12.")

    from steertui.model import hub

    if _WEIGHTS.search(which) and (found := hub.cached_file(place, which)):
        return found, f"{place}:{which}"
    report(f"Looking up {place}", None)
    names = hub.file_names(place)
    name = _choose(place, names, which)
    beside = str(Path(name).with_name(_SETTINGS.get(Path(name).name, Path(name).name)).as_posix())
    wanted = dict.fromkeys(it for it in (beside, name) if it in names)
    return hub.fetch(place, list(wanted), lambda share: report(f"Downloading {name}", share)), f"{place}:{name}"


def _choose(place: str, names: Iterable[str], which: str) -> str:
    every = sorted(it for it in names if _WEIGHTS.search(it))
    if not every:
        raise UserError(f"{place} holds no SAE in the layout of Qwen-Scope, Gemma Scope 2, Goodfire or SAELens.")
    if which.isdecimal():
        found = [it for it in every if layer_in(it) == int(which)]
        # Gemma Scope has many for a layer. The residual stream's usual one is meant.
        for usual in ("resid_post", "width_16k", "l0_medium", "resid_post/"):
            found = [it for it in found if usual in it] or found
    else:
        exact = [it for it in every if which.strip("/") in (it, it.rpartition("/")[0])]
        found = (which and exact) or [it for it in every if which in it]
    if len(found) == 1:
        return found[0]
    some = found or every
    listed = ", ".join(some[:_SHOWN]) + f" and {len(some) - _SHOWN} more" * (len(some) > _SHOWN)
    problem = f"has {len(found)} SAEs that could be meant" if found else f"has no SAE for {which!r}"
    raise UserError(f"{place} {problem}. After a colon, add a layer's number or one of: {listed}.")
