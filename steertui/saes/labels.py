"""Neuronpedia's exported labels: JSON or JSON lines, perhaps gzipped, in a file or a folder of batches."""

import gzip
import re
import zlib
from pathlib import Path

import msgspec

from steertui.common.errors import UserError, explain
from steertui.common.text import one_line
from steertui.saes.sae import Sae

MAX_BYTES = 1_000_000_000


class _Label(msgspec.Struct):
    index: int
    description: str | None = None
    layer: str | int = ""
    """Neuronpedia's name for the SAE, such as 19-resid-post-gf."""


def read(path: Path, sae: Sae) -> dict[int, str]:
    paths = sorted(it for it in path.rglob("*.json*") if "explanations" in it.parts or it.parent == path)
    found = [label for it in (paths if path.is_dir() else [path]) for label in _decoded(it) if label.description]
    here = [
        it
        for it in found
        if (re.findall(r"^\d+", str(it.layer)) or [sae.named_layer])[0] in (str(sae.named_layer), sae.named_layer)
    ]
    if not here:
        other = f" They are for {found[0].layer}." if found else ""
        raise UserError(f"{path} holds no labels for layer {sae.named_layer}.{other}")
    if len(sets := sorted({str(it.layer) for it in here})) > 1:
        raise UserError(f"{path} has labels for both {sets[0]} and {sets[1]}. Give those of one SAE.")
    if strays := [it.index for it in here if not 0 <= it.index < len(sae.bias)]:
        raise UserError(f"{path} labels feature {strays[0]:,}, and this SAE has {len(sae.bias):,}. It is for another.")
    labels: dict[int, list[str]] = {}
    for it in here:
        labels.setdefault(it.index, []).append(one_line(it.description or ""))
    return {index: "; ".join(dict.fromkeys(texts)) for index, texts in labels.items()}


def _decoded(path: Path) -> list[_Label]:
    try:
        with gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb") as file:
            data = file.read(MAX_BYTES + 1)
        if len(data) > MAX_BYTES:
            raise UserError(f"{path} is larger than the limit of {MAX_BYTES:,} bytes.")
        text = data.decode("utf-8-sig").strip()
        if text.startswith("["):
            return msgspec.json.decode(text, type=list[_Label], strict=False)
        return msgspec.json.Decoder(_Label, strict=False).decode_lines(text)
    except (OSError, EOFError, zlib.error) as error:
        raise UserError(f"Can't read the labels in {path}. {explain(error)}") from None
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise UserError(f"{path} is no Neuronpedia export, with an `index` and a `description` each: {error}") from None
