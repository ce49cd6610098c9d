"""Read Neuronpedia's exported labels: JSON or JSON lines, perhaps gzipped, in a file or a folder of batches."""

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
    """Return the SAE's labels by feature index. Several labels of one feature are joined."""
    batches = sorted(file for file in path.rglob("*.json*") if "explanations" in file.parts or file.parent == path)
    files = batches if path.is_dir() else [path]
    exported = [label for file in files for label in _decoded(file) if label.description]
    labels = [label for label in exported if _may_be_for(label, sae.named_layer)]
    if not labels:
        hint = f" They are for {exported[0].layer}." if exported else ""
        raise UserError(f"{path} holds no labels for layer {sae.named_layer}.{hint}")
    if len(names := sorted({str(label.layer) for label in labels})) > 1:
        raise UserError(f"{path} has labels for both {names[0]} and {names[1]}. Give those of one SAE.")
    if strays := [label.index for label in labels if not 0 <= label.index < len(sae.bias)]:
        raise UserError(f"{path} labels feature {strays[0]:,}, and this SAE has {len(sae.bias):,}. It is for another.")
    descriptions: dict[int, list[str]] = {}
    for label in labels:
        descriptions.setdefault(label.index, []).append(one_line(label.description or ""))
    return {index: "; ".join(dict.fromkeys(texts)) for index, texts in descriptions.items()}


def _may_be_for(label: _Label, layer: int) -> bool:
    number = re.match(r"\d+", str(label.layer))
    return number is None or number[0] == str(layer)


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
