"""Read and write pushes in other tools' formats: GGUF control vectors, safetensors, NumPy, PyTorch and JSON."""

import io
import re
import tempfile
from pathlib import Path

import numpy as np

from steertui.common import files, notices
from steertui.common.errors import UserError
from steertui.directions.storage.stored_direction import StoredDirection
from steertui.inputs import tensor_files
from steertui.model.backends.interface import Floats
from steertui.steering.direction import Direction, parse_layers
from steertui.steering.meter import unit

MAX_BYTES = 100_000_000
_EXPORTED = (".gguf", ".safetensors", ".npy", ".pt", ".pth")
_LAYERS_KEY, _MODEL_KEY = "steertui.layers", "steertui.model"
_LAYER_NAME = re.compile(r"(?:direction|(?:model\.)?layers?|blocks?)?[._ ]?(-?\d{1,6})(?:\.hook_resid_post)?")
_LAYER_KEY = re.compile(r"(?:metadata/)?layer(?:_idx|_index|_id)?")


def check_format(direction: Direction, path: Path) -> None:
    """Refuse a file name whose format is unknown, or can't hold this direction."""
    if path.suffix.lower() not in _EXPORTED:
        raise UserError(f"Can't tell the format from {path.name!r}. End it in one of {', '.join(_EXPORTED)}.")
    if path.suffix.lower() == ".gguf" and any(part.layer == 0 for part in direction.parts()):
        raise UserError("llama.cpp can't push at layer 0. Choose another format, or build it at another --layer.")


def export(stored: StoredDirection, strength: float, path: Path, model_type: str) -> None:
    """Write what a fader at this strength adds to each layer's output. `check_format` must have passed."""
    parts, suffix = stored.direction().parts(), path.suffix.lower()
    layers = sorted(part.layer for part in parts)
    pushes = np.zeros_like(stored.by_layer.vectors)
    for part in parts:
        pushes[part.layer] = np.float32(strength * part.class_gap) * unit(part)
    named = {f"direction.{layer}": pushes[layer] for layer in layers}
    metadata = {_LAYERS_KEY: str(len(pushes)), _MODEL_KEY: Path(stored.provenance.setup.model).name}
    data = io.BytesIO()
    if suffix == ".gguf":
        data.write(_gguf(named, metadata, model_type))
    elif suffix == ".safetensors":
        from safetensors.numpy import save

        data.write(save(named, metadata))
    elif suffix == ".npy":
        np.save(data, pushes)
    else:
        import torch

        torch.save(torch.from_numpy(pushes), data)
    files.export_keeping(path, data.getvalue())


def _gguf(named: dict[str, Floats], metadata: dict[str, str], model_type: str) -> bytes:
    from gguf import GGUFWriter

    with tempfile.TemporaryDirectory() as folder:
        writer = GGUFWriter(path := Path(folder, "vector.gguf"), "controlvector")
        writer.add_uint32("controlvector.layer_count", len(named))
        for key, value in (metadata | {"controlvector.model_hint": model_type}).items():
            writer.add_string(key, value)
        for name, push in named.items():
            writer.add_tensor(name, push)
        writer.write_header_to_file()
        writer.write_kv_data_to_file()
        writer.write_tensors_to_file()
        writer.close()
        return path.read_bytes()


def read(path: Path) -> "Vectors":
    return Vectors(str(path), *tensor_files.read(path, MAX_BYTES))


class Vectors:
    """Another tool's arrays by name, with their metadata. What needs no model is checked at once."""

    def __init__(self, source: str, arrays: dict[str, Floats], metadata: dict[str, str]) -> None:
        self._source, self._arrays, self._metadata = source, arrays, metadata
        if self._metadata.get("general.architecture", "controlvector") != "controlvector":
            raise UserError(f"{source} holds a {self._metadata['general.architecture']} model, not a control vector.")
        # GLP files share the tensors of a control vector, and say in these keys what to do with them.
        for key, value in self._metadata.items():
            if key.endswith(".mode") and value.strip().lower() not in ("add", "additive"):
                raise UserError(
                    f"{source} says `{key}: {value[:40]}`. Its vectors are not meant to be added, which is what an "
                    "imported fader does. Use a control vector that adds."
                )
            if key.endswith(".hook_point") and value != "residual_stream_post_layer":
                raise UserError(f"{source} says `{key}: {value[:40]}`, and a fader pushes only at a layer's output.")
        if (place := self._metadata.get("layer_type", "decoder_block")) != "decoder_block":
            raise UserError(f"{source} says `layer_type: {place[:40]}`, and a fader pushes only at a layer's output.")
        if not self._arrays:
            raise UserError(f"{source} holds no vector: no tensor, and no list of numbers.")
        if "steertui" in self._metadata:
            raise UserError(f"{source} is a steertui direction already. Use it with --direction NAME={source}")

    def model_warning(self, name: str, model_type: str) -> str:
        """Return a warning if the file names another model. Tools differ too much in their names for a refusal."""
        stated, actual = self._metadata.get(_MODEL_KEY), name
        if stated is None:
            stated, actual = self._metadata.get("controlvector.model_hint", model_type), model_type
        return "" if stated == actual else f"{self._source} says that it is for {stated}, and this model is {actual}."

    def pushes_by_layer(self, layer_count: int, hidden_size: int, typed_layers: str | None) -> dict[int, Floats]:
        """Compute the pushes by layer. `typed_layers` places a lone vector, or chooses among several."""
        source = self._source
        chosen = None if typed_layers is None else parse_layers(typed_layers, layer_count)
        vectors = self._by_layer(layer_count, hidden_size)
        if (stated := self._metadata.get(_LAYERS_KEY)) not in (None, str(layer_count)):
            raise UserError(f"{source} is for a model of {stated} layers, and this one has {layer_count}.")
        deepest, last = max(layer or 0 for layer in vectors), layer_count - 1
        if deepest > last:
            raise UserError(f"{source} has a vector for layer {deepest}, and this model has layers 0 to {last}.")
        if not all(np.linalg.norm(vector.astype(float)) < 1e15 for vector in vectors.values()):
            raise UserError(f"{source} holds numbers too large for a model's activations.")
        if not (pushes := {layer: vector for layer, vector in vectors.items() if np.linalg.norm(vector) > 0}):
            raise UserError(f"{source} holds only zeros.")
        if None in pushes and not chosen:
            raise UserError(f"{source} doesn't say which layer its vector is for. Give --layer, counted from 0.")
        layers = sorted(layer for layer in pushes if layer is not None)
        if chosen and layers and (lacking := [layer for layer in chosen if layer not in layers]):
            raise UserError(f"{source} has no vector for layer {lacking[0]}. It has {', '.join(map(str, layers))}.")
        return {layer: pushes[layer if layers else None] for layer in chosen or layers}

    def _by_layer(self, layer_count: int, hidden_size: int) -> dict[int | None, Floats]:
        """Return the file's vectors by layer. A lone vector that names no layer has the key None."""
        source, arrays = self._source, {name: np.atleast_1d(array.squeeze()) for name, array in self._arrays.items()}
        # Other numbers may lie beside the vectors, such as the variance that each explains.
        vectors = {name: array for name, array in arrays.items() if array.shape[-1] == hidden_size and array.ndim <= 2}
        if not vectors or any(name not in vectors and _LAYER_NAME.fullmatch(name.lower()) for name in arrays):
            shape = max((array for name, array in arrays.items() if name not in vectors), key=np.size).shape
            raise UserError(f"{source} has the shape {shape}, and this model's vectors are {hidden_size} wide.")
        numbers = [_LAYER_NAME.fullmatch(name.lower().rpartition("/")[2]) for name in vectors]
        groups = sorted({name.rpartition("/")[0] for name in vectors})
        if len(groups) == 1 and all(numbers) and all(array.ndim == 1 for array in vectors.values()):
            layers = [_counted_from_start(source, int(number[1]), layer_count) for number in numbers if number]
            if len(set(layers)) == len(layers):
                return dict(zip(layers, vectors.values(), strict=True))
        if len(vectors) != 1:
            raise UserError(
                f"{source} has {len(vectors)} tensors, such as `{'` and `'.join(list(vectors)[:2])}`. It needs "
                "just one, or one for each layer, named by that layer's number."
            )
        (array,) = vectors.values()
        if array.ndim == 1:
            stated = [value for key, value in self._metadata.items() if _LAYER_KEY.fullmatch(key.lower())]
            is_number = len(stated) == 1 and re.fullmatch(r"-?\d{1,6}", stated[0])
            return {_counted_from_start(source, int(stated[0]), layer_count) if is_number else None: array}
        if len(array) == layer_count + 1:
            notices.show(
                f"{source} has a row for each of transformers' `hidden_states`, so its row N is layer N − 1 here. "
                "The first row, the embedding's, and the last, which comes after the final norm, are left out."
            )
            return dict(enumerate(array[1:-1]))
        if len(array) != layer_count:
            raise UserError(f"{source} has {len(array)} rows, and this model has {layer_count} layers.")
        return dict(enumerate(array))


def _counted_from_start(source: str, layer: int, layer_count: int) -> int:
    if layer < -layer_count:
        raise UserError(f"{source} has a vector for layer {layer}, and this model has only {layer_count} layers.")
    return layer + layer_count if layer < 0 else layer
