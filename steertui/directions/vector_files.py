"""Pushes as other tools keep them: GGUF control vectors, safetensors, NumPy and PyTorch files."""

import io
import re
import tempfile
from pathlib import Path

import numpy as np

from steertui.common import files
from steertui.common.errors import UserError
from steertui.directions.stored_direction import StoredDirection
from steertui.inputs import tensor_files
from steertui.model.backends.interface import Floats
from steertui.steering.direction import parse_layers

MAX_BYTES = 100_000_000
_LAYERS, _MODEL = "steertui.layers", "steertui.model"


def export(record: StoredDirection, strength: float, path: Path, model_type: str) -> None:
    """Write what a fader at this strength adds to each layer's output."""
    pushes, suffix = np.zeros_like(record.by_layer.vectors), path.suffix.lower()
    layers = sorted(it.layer for it in record.direction().parts())
    for layer in layers:
        pushes[layer] = np.float32(strength * float(record.by_layer.class_gap[layer])) * record.by_layer.vectors[layer]
    named = {f"direction.{layer}": pushes[layer] for layer in layers}
    notes, data = {_LAYERS: str(len(pushes)), _MODEL: Path(record.provenance.setup.model).name}, io.BytesIO()
    if suffix == ".gguf":
        if 0 in layers:
            raise UserError("llama.cpp can't push at layer 0. Choose another format, or build it at another --layer.")
        data.write(_gguf(named, notes, model_type))
    elif suffix == ".safetensors":
        from safetensors.numpy import save

        data.write(save(named, notes))
    elif suffix == ".npy":
        np.save(data, pushes)
    elif suffix in (".pt", ".pth"):
        import torch

        torch.save(torch.from_numpy(pushes), data)
    else:
        raise UserError(
            f"Can't tell the format from {path.name!r}. End it in one of {', '.join(tensor_files.SUFFIXES)}."
        )
    files.export(path, data.getvalue())


def _gguf(named: dict[str, Floats], notes: dict[str, str], model_type: str) -> bytes:
    from gguf import GGUFWriter

    with tempfile.TemporaryDirectory() as folder:
        writer = GGUFWriter(path := Path(folder, "vector.gguf"), "controlvector")
        writer.add_uint32("controlvector.layer_count", len(named))
        for key, note in (notes | {"controlvector.model_hint": model_type}).items():
            writer.add_string(key, note)
        for name, push in named.items():
            writer.add_tensor(name, push)
        writer.write_header_to_file()
        writer.write_kv_data_to_file()
        writer.write_tensors_to_file()
        writer.close()
        return path.read_bytes()


class Vectors:
    """A file's content, which is read and checked before any model loads."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._arrays, self._notes = tensor_files.read(path, MAX_BYTES)
        if self._notes.get("general.architecture", "controlvector") != "controlvector":
            raise UserError(f"{path} holds a {self._notes['general.architecture']} model, not a control vector.")
        # GLP files share the tensors of a control vector, and say in these keys what to do with them.
        for key, value in self._notes.items():
            if key.endswith(".mode") and value.strip().lower() not in ("add", "additive"):
                raise UserError(
                    f"{path} says `{key}: {value[:40]}`. Its vectors are not meant to be added, which is what an "
                    "imported fader does. Use a control vector that adds."
                )
            if key.endswith(".hook_point") and value != "residual_stream_post_layer":
                raise UserError(f"{path} says `{key}: {value[:40]}`, and a fader pushes only at a layer's output.")
        if "steertui" in self._notes:
            raise UserError(f"{path} is a steertui direction already. Use it with --direction NAME={path}")

    def doubt(self, name: str, model_type: str) -> str:
        """What the file says against its being for this model. Tools differ too much in that for a refusal."""
        said, here = self._notes.get(_MODEL), name
        if said is None:
            said, here = self._notes.get("controlvector.model_hint", model_type), model_type
        return "" if said == here else f"{self._path} says that it is for {said}, and this model is {here}."

    def placed(self, count: int, width: int, typed: str | None) -> dict[int, Floats]:
        """By layer, for a model of `count` layers. `typed` places a lone vector, or chooses among several."""
        path, chosen = self._path, None if typed is None else parse_layers(typed, count)
        found = self._by_layer(count, width)
        if self._notes.get(_LAYERS, str(count)) != str(count):
            raise UserError(f"{path} is for a model of {self._notes[_LAYERS]} layers, and this one has {count}.")
        if (deepest := max(it or 0 for it in found)) >= count:
            raise UserError(f"{path} has a vector for layer {deepest}, and this model has layers 0 to {count - 1}.")
        if not all(np.linalg.norm(it.astype(float)) < 1e15 for it in found.values()):
            raise UserError(f"{path} holds numbers too large for a model's activations.")
        if not (pushes := {layer: it for layer, it in found.items() if np.linalg.norm(it) > 0}):
            raise UserError(f"{path} holds only zeros.")
        if None in pushes and not chosen:
            raise UserError(f"{path} doesn't say which layer its vector is for. Give --layer, counted from 0.")
        layers = sorted(it for it in pushes if it is not None)
        if chosen and layers and (lacking := [it for it in chosen if it not in layers]):
            raise UserError(f"{path} has no vector for layer {lacking[0]}. It has {', '.join(map(str, layers))}.")
        return {layer: pushes[layer if layers else None] for layer in chosen or layers}

    def _by_layer(self, count: int, width: int) -> dict[int | None, Floats]:
        path, arrays = self._path, {name: np.atleast_1d(it.squeeze()) for name, it in self._arrays.items()}
        for array in arrays.values():
            if array.shape[-1] != width or array.ndim > 2:
                raise UserError(f"{path} has the shape {array.shape}, and this model's vectors are {width} wide.")
        numbers = [re.fullmatch(r"(?:direction|layers?)?[._ ]?(\d{1,6})", name.lower()) for name in arrays]
        by_number: dict[int | None, Floats] = {
            int(number[1]): it for number, it in zip(numbers, arrays.values(), strict=True) if number and it.ndim == 1
        }
        if arrays and len(by_number) == len(arrays):
            return by_number
        if len(arrays) != 1:
            raise UserError(f"{path} has {len(arrays)} tensors. It needs just one, or one named direction.N a layer.")
        (array,) = arrays.values()
        if array.ndim == 2 and len(array) != count:
            hint = " If the first is the embedding's, as in `hidden_states`, drop it." * (len(array) == count + 1)
            raise UserError(f"{path} has {len(array)} rows, and this model has {count} layers.{hint}")
        return {None: array} if array.ndim == 1 else dict(enumerate(array))
