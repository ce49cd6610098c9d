"""Read the headers of a model's files. ggml does that in milliseconds, where the gguf package takes seconds."""

import ctypes
import os
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path

import gguf
import numpy as np

from steertui.common.errors import UserError
from steertui.common.text import size
from steertui.model import fingerprint
from steertui.model.backends.llama.child import ggml
from steertui.model.backends.llama.messages import Header


def read(paths: Sequence[Path]) -> Header:
    metadata: dict[str, str | int | float] = {}
    weight_bytes, sample = 0, tuple[float, ...]()
    for path in paths:
        with ExitStack() as stack:
            if not (file := ggml.gguf_open(os.fsencode(path), ggml.GgufParameters(no_alloc=True))):
                raise UserError(f"{path} is cut off or damaged, or has a kind of weights that llama.cpp doesn't know.")
            stack.callback(ggml.gguf_free, file)
            tensors = range(ggml.gguf_tensor_count(file))
            ends = (ggml.gguf_tensor_offset(file, tensor) + ggml.gguf_tensor_size(file, tensor) for tensor in tensors)
            data_bytes, length = max(ends, default=0), path.stat().st_size
            if data_bytes and length < (whole := ggml.gguf_data_offset(file) + data_bytes):
                raise UserError(f"{path} is cut off: it has {size(length)} of {size(whole)}. Download it again.")
            metadata = metadata or _metadata(file)
            weight_bytes, sample = weight_bytes + data_bytes, sample or _fingerprint(file, path)
    return Header(metadata, weight_bytes, sample)


def _metadata(file: int) -> dict[str, str | int | float]:
    metadata: dict[str, str | int | float] = {}
    for index in range(ggml.gguf_key_count(file)):
        key, kind = ggml.gguf_key(file, index).decode(errors="replace"), ggml.gguf_value_type(file, index)
        if kind == gguf.GGUFValueType.STRING:
            metadata[key] = ggml.gguf_text(file, index).decode(errors="replace")
        elif scalar := gguf.GGUFReader.gguf_scalar_to_np.get(kind):
            data = ctypes.string_at(ggml.gguf_value(file, index), np.dtype(scalar).itemsize)
            metadata[key] = np.frombuffer(data, scalar).item()
    return metadata


def _fingerprint(file: int, path: Path) -> tuple[float, ...]:
    if (table := ggml.gguf_find_tensor(file, b"token_embd.weight")) < 0:
        return ()
    row_bytes = ggml.gguf_tensor_size(file, table) // max(1, ggml.gguf_tensor_shape(file, table)[1])
    start = ggml.gguf_data_offset(file) + ggml.gguf_tensor_offset(file, table)
    data = np.memmap(path, np.uint8, "r", start, ggml.gguf_tensor_size(file, table)).reshape(-1, row_bytes)
    try:
        kind = gguf.GGMLQuantizationType(ggml.gguf_tensor_type(file, table))
        return fingerprint.of_rows(gguf.dequantize(np.array(data[fingerprint.TOKENS]), kind))
    except (NotImplementedError, ValueError):  # llama.cpp may know kinds of weights that the gguf package doesn't.
        return ()
