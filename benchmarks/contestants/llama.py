"""llama.cpp with a control vector, driven through its C interface. The variant is F16, Q8_0 or Q4_0."""

import ctypes
import time
from pathlib import Path

import gguf
import llama_cpp
import numpy as np

from benchmarks.contestants import job, serve
from benchmarks.contestants.to_gguf import converted

asked = job()
path = converted(Path(asked.folder), asked.variant)
tensors = {it.name: int(it.n_bytes) for it in gguf.GGUFReader(path).tensors}
read = sum(tensors.values()) - (tensors["token_embd.weight"] if "output.weight" in tensors else 0)
llama_cpp.llama_backend_init()
model = llama_cpp.llama_model_load_from_file(bytes(path), llama_cpp.llama_model_default_params())
settings = llama_cpp.llama_context_default_params()
settings.n_threads = settings.n_threads_batch = asked.threads
settings.n_ctx = 512
context = llama_cpp.llama_init_from_model(model, settings)
width, layers = llama_cpp.llama_model_n_embd(model), llama_cpp.llama_model_n_layer(model)
vocabulary = llama_cpp.llama_vocab_n_tokens(llama_cpp.llama_model_get_vocab(model))
push = np.random.default_rng(0).standard_normal((layers, width), np.float32)
floats = push.ctypes.data_as(ctypes.POINTER(ctypes.c_float))
assert not llama_cpp.llama_set_adapter_cvec(context, floats, push.size, width, layers // 2, layers // 2)


def write() -> list[float]:
    llama_cpp.llama_memory_clear(llama_cpp.llama_get_memory(context), True)
    tokens, times = asked.prompt, []
    for _ in range(asked.tokens):
        ids = (llama_cpp.llama_token * len(tokens))(*tokens)
        assert not llama_cpp.llama_decode(context, llama_cpp.llama_batch_get_one(ids, len(tokens)))
        tokens = [int(np.ctypeslib.as_array(llama_cpp.llama_get_logits_ith(context, -1), (vocabulary,)).argmax())]
        times.append(time.perf_counter())
    return times


serve(write, read)
