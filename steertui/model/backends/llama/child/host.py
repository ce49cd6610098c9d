"""Load a model into llama.cpp. steertui calls the methods of `Host` through `process.py`."""

import ctypes
import os
import re
import sys
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import llama_cpp
import numpy as np

from steertui.common.errors import UserError
from steertui.model.backends.interface import Floats, Output, Sampled, TokenQuery
from steertui.model.backends.llama.child import ggml, header
from steertui.model.backends.llama.child.runner import Runner
from steertui.model.backends.llama.messages import Device, Header, Loaded, Pass, Source, Vocabulary
from steertui.model.backends.sampling import sample

_ERROR_LEVEL = 4
_SPECIAL = llama_cpp.LLAMA_TOKEN_ATTR_CONTROL | llama_cpp.LLAMA_TOKEN_ATTR_UNKNOWN
_PROGRESS_STEP = 0.02


class Host:
    def __init__(self, ask: Callable[..., Any]) -> None:
        """`ask` sends its arguments to steertui, and gives the answer."""
        self._ask = ask
        self._errors: list[str] = []
        self._log = llama_cpp.llama_log_callback(self._on_log)
        llama_cpp.llama_log_set(self._log, None)
        llama_cpp.llama_backend_init()

    def header(self, paths: Sequence[Path]) -> Header:
        return header.read(paths)

    def gpus(self) -> list[Device]:
        return list(_gpus())

    def load(self, paths: Sequence[Path], gpus: Sequence[str], gpu_layers: int, threads: int) -> Loaded:
        reported = 0.0

        def report(progress: float, _data: object) -> bool:
            nonlocal reported
            if progress > reported + _PROGRESS_STEP:
                self._ask(reported := progress)
            return True

        handles = [handle for device, handle in _gpus().items() if device.name in gpus]
        device_list = (ctypes.c_void_p * (len(handles) + 1))(*handles)
        parameters = llama_cpp.llama_model_default_params()
        parameters.devices, parameters.n_gpu_layers = ctypes.addressof(device_list), gpu_layers
        # Mapped weights would change whenever their file is written.
        parameters.load_mode, parameters.lazy_mode = llama_cpp.LLAMA_LOAD_MODE_NONE, llama_cpp.LLAMA_LAZY_MODE_OFF
        parameters.progress_callback = llama_cpp.llama_progress_callback(report)
        self._errors.clear()
        names = (ctypes.c_char_p * len(paths))(*map(os.fsencode, paths))
        if not (model := llama_cpp.llama_model_load_from_splits(names, len(paths), parameters)):
            cause = self._errors[0].rpartition("error loading model: ")[2] if self._errors else "it gives no reason"
            raise UserError(f"llama.cpp refuses it: {cause}. A newer llama-cpp-python may know the model.")
        if llama_cpp.llama_model_has_encoder(model) or llama_cpp.llama_model_is_diffusion(model):
            raise UserError("It doesn't write one token after another, as a chat model does. Pick another model.")
        self._vocabulary = llama_cpp.llama_model_get_vocab(model)
        if llama_cpp.llama_vocab_type(self._vocabulary) == llama_cpp.LLAMA_VOCAB_TYPE_NONE:
            raise UserError("It has no tokenizer. Convert it again, with one.")
        self._runner = Runner(model, threads, bool(gpus), self._ask)
        one_token, two_tokens = (self._cache_bytes(tokens) for tokens in (1, 2))
        return Loaded(
            vocabulary=self._read_vocabulary(),
            version=llama_cpp.__version__,
            processor=" ".join(
                re.findall(r"(\w+) = 1", llama_cpp.llama_print_system_info().decode().split("CPU :")[-1])
            ),
            file_type=_file_type(model),
            layer_count=self._runner.layer_count,
            hidden_size=self._runner.hidden_size,
            parameters=llama_cpp.llama_model_n_params(model),
            max_context=llama_cpp.llama_model_n_ctx_train(model),
            recurrent=llama_cpp.llama_model_is_recurrent(model) or llama_cpp.llama_model_is_hybrid(model),
            bytes_per_token=two_tokens - one_token,
            bytes_per_row=2 * one_token - two_tokens,
        )

    def forward(self, job: Pass) -> Output:
        return self._runner.forward(job)

    def step(self, job: Pass, query: TokenQuery) -> tuple[list[Sampled], Mapping[int, Floats]]:
        """Choose the tokens here, so that the logits needn't go through the pipe."""
        output = self._runner.forward(job)
        return sample(output.logits[:, 0], query), output.layers

    def tokenize(self, text: bytes, add_special: bool) -> list[int]:
        def into(room: int) -> tuple[int, Any]:
            tokens = (llama_cpp.llama_token * room)()
            return llama_cpp.llama_tokenize(self._vocabulary, text, len(text), tokens, room, add_special, True), tokens

        count, tokens = into(len(text) + 8)
        if count < 0:  # This is the room that it needs.
            count, tokens = into(-count)
        return list(tokens[:count])

    def _read_vocabulary(self) -> Vocabulary:
        vocabulary, buffer = self._vocabulary, ctypes.create_string_buffer(2**16)
        tokens = range(llama_cpp.llama_vocab_n_tokens(vocabulary))
        bos, eos = llama_cpp.llama_vocab_bos(vocabulary), llama_cpp.llama_vocab_eos(vocabulary)
        lengths = (llama_cpp.llama_token_to_piece(vocabulary, token, buffer, len(buffer), 0, True) for token in tokens)
        return Vocabulary(
            pieces=[ctypes.string_at(buffer, max(0, length)) for length in lengths],
            special=frozenset(
                token for token in tokens if llama_cpp.llama_vocab_get_attr(vocabulary, token) & _SPECIAL
            ),
            ends=frozenset(token for token in tokens if llama_cpp.llama_vocab_is_eog(vocabulary, token)),
            bos=bos if bos in tokens else None,
            eos=eos if eos in tokens else None,
        )

    def _cache_bytes(self, tokens: int) -> int:
        positions = np.arange(tokens, dtype=np.int32)[None]
        self._runner.forward(Pass(Source(), -1, (-1,), positions, positions, {}, (), "none"))
        return self._runner.caches.state_bytes()

    def _on_log(self, level: int, text: bytes, _data: object) -> None:
        """Keep the errors: for a refusal, and on stderr for the report of a crash."""
        if level == _ERROR_LEVEL:
            self._errors.append(text.decode(errors="replace").strip())
            print(self._errors[-1], file=sys.stderr, flush=True)


def _gpus() -> dict[Device, int]:
    """List each GPU with ggml's handle of it."""
    gpus = {}
    for handle in map(ggml.device, range(ggml.device_count())):
        if (kind := ggml.device_type(handle)) in (ggml.GPU, ggml.INTEGRATED_GPU):
            free, total = ctypes.c_size_t(), ctypes.c_size_t()
            ggml.device_memory(handle, free, total)
            name = re.sub(r"(?=\d)", ":", ggml.device_name(handle).decode().lower().replace("mtl", "mps"), count=1)
            integrated = kind == ggml.INTEGRATED_GPU or name.startswith("mps")
            gpus[Device(name, ggml.device_description(handle).decode(), free.value, integrated)] = handle
    return gpus


def _file_type(model: Any) -> str:
    """Name the precision as files are named, such as Q4_K_M."""
    number = llama_cpp.llama_model_ftype(model) & ~llama_cpp.LLAMA_FTYPE_GUESSED
    names = (name for name, value in vars(llama_cpp).items() if name.startswith("LLAMA_FTYPE_") and value == number)
    return re.sub(r"LLAMA_FTYPE_(MOSTLY|ALL)_", "", next(names, "mixed"))
