"""Run forward passes, and reach the layers' outputs through llama.cpp's evaluation callback.

The callback is asked about each node of the graph. Where it says yes, llama.cpp computes up to that node, waits for the
device, and calls it again. docs/gguf.md says why that holds on a GPU too.
"""

import ctypes
import itertools
from collections.abc import Callable, Iterator
from typing import Any, TypeAlias

import llama_cpp
import numpy as np
from numpy.typing import NDArray

from steertui.common.errors import UserError
from steertui.model.backends.interface import Floats, Output
from steertui.model.backends.llama.child import ggml
from steertui.model.backends.llama.child.caches import FIRST_ROW, MAX_TOKENS, Caches
from steertui.model.backends.llama.messages import FILLER, MAX_ROWS, Pass, Source

_Places: TypeAlias = tuple[NDArray[np.intp], NDArray[np.intp]]
"""The row and the column of each of some tokens of a pass."""
_SEQUENCES = np.arange(FIRST_ROW, FIRST_ROW + MAX_ROWS, dtype=np.int32)
_UNREACHABLE = "The outputs of its layers can't be reached in llama.cpp, so it can't be steered. Pick another model."


class Runner:
    def __init__(self, model: Any, threads: int, use_gpu: bool, ask_push: Callable[[int, Floats], Floats]) -> None:
        self._ask_push = ask_push
        self.layer_count: int = llama_cpp.llama_model_n_layer(model)
        self.hidden_size: int = llama_cpp.llama_model_n_embd(model)
        self._vocabulary: int = llama_cpp.llama_vocab_n_tokens(llama_cpp.llama_model_get_vocab(model))
        self._needs_adjacent_rows: bool = llama_cpp.llama_model_is_recurrent(model)
        self._stops: dict[bytes, int] = {}
        self._on_layer: Callable[[int, int], bool] = lambda layer, tensor: True
        self._error: BaseException | None = None
        parameters = llama_cpp.llama_context_default_params()
        parameters.n_threads = parameters.n_threads_batch = threads
        parameters.op_offload, parameters.no_perf = use_gpu, True
        self._callback = parameters.cb_eval = llama_cpp.ggml_backend_sched_eval_callback(self._on_node)
        self.caches = Caches(model, parameters)
        self._trimmed = self._find_trimmed_layers()

    def forward(self, job: Pass) -> Output:
        (rows, width), real = job.tokens.shape, job.positions != FILLER
        wanted = np.full(real.shape, job.logits == "each")
        wanted[:, -1] |= job.logits == "last"
        # A trimmed layer has only the tokens that are marked as outputs.
        outputs = wanted | (not self._trimmed.isdisjoint(job.capture))
        logits = np.zeros((rows, int(wanted[0].sum()), self._vocabulary), np.float32)
        whole = {*job.capture, *(layer for layer, push in job.pushes.items() if push is None)}
        hidden = {layer: np.zeros((rows, width, self.hidden_size), np.float32) for layer in whole}
        self.caches.open(job.source, job.released, rows, int(real.sum()))
        for places in self._blocks(real):
            marked = outputs[places]
            output_places = places[0][marked], places[1][marked]
            self._push_and_capture(job, places, output_places, hidden, stop_early=not wanted[places].any())
            self._decode(job.tokens[places], job.positions[places], places[0], marked)
            if (kept := wanted[output_places]).any():
                shape = len(kept), self._vocabulary
                values = np.ctypeslib.as_array(llama_cpp.llama_get_logits(self.caches.context), shape)
                logits[output_places[0][kept], output_places[1][kept] - width] = values if kept.all() else values[kept]
        self.caches.close(job.result)
        return Output(logits, {layer: hidden[layer] for layer in job.capture})

    def _blocks(self, real: NDArray[np.bool_]) -> Iterator[_Places]:
        """Cut a pass into rectangles without filler. llama.cpp runs each as one graph, with its tokens row by row."""
        edges = sorted({*(~real).sum(1).tolist(), real.shape[1]})
        for first, end in itertools.pairwise(edges):
            begun = np.flatnonzero(real[:, first])
            gaps = np.flatnonzero((np.diff(begun) > 1) & self._needs_adjacent_rows) + 1
            stride = MAX_TOKENS // len(begun)
            for start, rows in itertools.product(range(first, end, stride), np.split(begun, gaps)):
                columns = np.arange(start, min(start + stride, end))
                yield np.repeat(rows, len(columns)), np.tile(columns, len(rows))

    def _push_and_capture(
        self, job: Pass, places: _Places, output_places: _Places, hidden: dict[int, Floats], stop_early: bool
    ) -> None:
        """Set the callback up for one block. With `stop_early`, it spares the output layer's product."""

        def on_layer(layer: int, tensor: int) -> bool:
            at = output_places if layer in self._trimmed else places
            values = np.empty((len(at[0]), self.hidden_size), np.float32)
            if ggml.byte_count(tensor) != values.nbytes:
                raise UserError(_UNREACHABLE)
            ggml.tensor_get(tensor, values.ctypes.data, 0, values.nbytes)
            if layer in job.pushes:
                if (push := job.pushes[layer]) is None:
                    hidden[layer][at] = values
                    push = self._ask_push(layer, hidden[layer])
                values += np.broadcast_to(push, (*job.tokens.shape, self.hidden_size))[at]
                ggml.tensor_set(tensor, values.ctypes.data, 0, values.nbytes)
            if layer in job.capture:
                hidden[layer][at] = values
            return not (stop_early and layer == self.layer_count - 1)

        empty = () if len(output_places[0]) else self._trimmed
        self._stop_at({*job.pushes, *job.capture}.difference(empty), on_layer)

    def _find_trimmed_layers(self) -> set[int]:
        """Refuse a model unless each layer's output can be reached, and give the layers that keep only the tokens whose
        logits are wanted. In most architectures that is the last layer."""
        token_counts: dict[int, float] = {}

        def on_layer(layer: int, tensor: int) -> bool:
            if ggml.is_contiguous(tensor) and ggml.byte_count(tensor) == 4 * ggml.element_count(tensor):
                token_counts[layer] = ggml.element_count(tensor) / self.hidden_size
            return True

        self._stop_at(set(range(self.layer_count)), on_layer)
        self.caches.open(Source(), (), 1, 3)
        self._decode(np.zeros(3), np.arange(3), np.zeros(3, np.intp), np.arange(3) == 2)
        if len(token_counts) < self.layer_count or not set(token_counts.values()) <= {1, 3}:
            raise UserError(_UNREACHABLE)
        return {layer for layer, count in token_counts.items() if count == 1}

    def _stop_at(self, layers: set[int], on_layer: Callable[[int, int], bool]) -> None:
        self._stops, self._on_layer = {f"l_out-{layer}".encode(): layer for layer in layers}, on_layer

    def _on_node(self, tensor: int, asking: bool, _data: int | None) -> bool:
        if asking:
            return bool(self._stops) and ggml.name_of(tensor) in self._stops
        try:
            return self._on_layer(self._stops.pop(ggml.name_of(tensor)), tensor)
        except BaseException as error:  # It can't pass through llama.cpp's frames.
            self._error = error
            return False

    def _decode(self, tokens: NDArray[Any], positions: NDArray[Any], rows: NDArray[Any], outputs: NDArray[Any]) -> None:
        arrays = {
            "token": tokens.astype(np.int32),
            "pos": positions.astype(np.int32),
            "n_seq_id": np.ones(len(tokens), np.int32),
            "seq_id": (_SEQUENCES.ctypes.data + _SEQUENCES.itemsize * rows).astype(np.uintp),
            "logits": outputs.astype(np.int8),
        }
        types = dict(llama_cpp.llama_batch._fields_)
        fields = {name: ctypes.cast(array.ctypes.data, types[name]) for name, array in arrays.items()}
        status = llama_cpp.llama_decode(self.caches.context, llama_cpp.llama_batch(n_tokens=len(tokens), **fields))
        error, self._error = self._error, None
        if error:
            raise error
        if status:
            raise UserError(f"llama.cpp could not run a pass (status {status}). Free some memory, or start a new chat.")
        if self._stops:  # A push that silently did nothing would be worse than an error.
            raise UserError(_UNREACHABLE)
