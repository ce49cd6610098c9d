"""Tell from its name which model a GGUF file holds, in which precision, and whether it is a part of a split one."""

import re
from collections.abc import Iterable
from pathlib import Path

from steertui.common.errors import UserError
from steertui.model.sources.folder import weight_names

_PART = re.compile(r"-(\d{5})-of-(\d{5})(?=\.gguf$)", re.IGNORECASE)
_PRECISION = re.compile(r"(?<=[-._/])((?:UD-)?(?:[IT]?Q\d\w*|B?F16|FP16|F32|MXFP4\w*))(?=[-./])", re.IGNORECASE)
_USUAL_PRECISIONS = ("Q4_K_M", "Q8_0")


def parts(name: str) -> list[str]:
    """Name all the parts of a split model, from the name of any one. A whole model has one part."""
    if not (part := _PART.search(name)):
        return [name]
    return [_PART.sub(f"-{number:05}-of-{part[2]}", name) for number in range(1, max(1, int(part[2])) + 1)]


def models_among(names: Iterable[str]) -> list[str]:
    """List the first file of each model, and whole files first. Vision projectors and importance matrices are none."""
    files = (name for name in names if name.lower().endswith(".gguf"))
    models = {parts(name)[0] for name in files if not re.search("mmproj|imatrix", Path(name).name.lower())}
    return sorted(models, key=lambda name: (len(parts(name)), len(name), name))


def precision_of(name: str) -> str:
    """Read the precision that a file's name states, such as Q4_K_M, or else the whole name."""
    stated = _PRECISION.findall(f"/{name}")
    return stated[-1].upper() if stated else name


def choose(names: Iterable[str], wanted: str) -> str | None:
    """Pick the model with this precision or file name. Without either, make the usual choice, as llama.cpp does."""
    models = models_among(names)
    for key in [wanted] if wanted else _USUAL_PRECISIONS:
        for name in models:
            spellings = (precision_of(name), precision_of(name).removeprefix("UD-"), name, name[: -len(".gguf")])
            if key.upper() in map(str.upper, spellings):
                return name
    return models[0] if len(models) == 1 and not wanted else None


def only_model_in(folder: Path) -> Path | None:
    """Find the GGUF model of a folder that has no other model. Several are refused."""
    names = [path.name for path in folder.glob("*")]
    models = [] if weight_names(names) else models_among(names)
    if len(models) > 1:
        raise UserError(f"{folder} has several GGUF models. Name one of them: {', '.join(models)}.")
    return folder / models[0] if models else None
