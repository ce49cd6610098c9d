"""Run llama.cpp with a control vector, through its C interface. The variant is F16, Q8_0 or Q4_0."""

import ctypes
import time
from pathlib import Path

import gguf
import llama_cpp
import numpy as np

from benchmarks.contestants import job, serve
from benchmarks.contestants.to_gguf import converted

task = job()
path = converted(Path(task.folder), task.variant)
tensors = {tensor.name: int(tensor.n_bytes) for tensor in gguf.GGUFReader(path).tensors}
bytes_per_token = sum(tensors.values()) - (tensors["token_embd.weight"] if "output.weight" in tensors else 0)
llama_cpp.llama_backend_init()
model = llama_cpp.llama_model_load_from_file(bytes(path), llama_cpp.llama_model_default_params())
settings = llama_cpp.llama_context_default_params()
settings.n_threads = settings.n_threads_batch = task.threads
settings.n_ctx = 512
context = llama_cpp.llama_init_from_model(model, settings)
hidden_size, layers = llama_cpp.llama_model_n_embd(model), llama_cpp.llama_model_n_layer(model)
vocabulary = llama_cpp.llama_vocab_n_tokens(llama_cpp.llama_model_get_vocab(model))
push = np.random.default_rng(0).standard_normal((layers, hidden_size), np.float32)
floats = push.ctypes.data_as(ctypes.POINTER(ctypes.c_float))
assert not llama_cpp.llama_set_adapter_cvec(context, floats, push.size, hidden_size, layers // 2, layers // 2)


def generate() -> list[float]:
    llama_cpp.llama_memory_clear(llama_cpp.llama_get_memory(context), True)
    tokens, times = task.prompt, []
    for _ in range(task.tokens):
        ids = (llama_cpp.llama_token * len(tokens))(*tokens)
        assert not llama_cpp.llama_decode(context, llama_cpp.llama_batch_get_one(ids, len(tokens)))
        tokens = [int(np.ctypeslib.as_array(llama_cpp.llama_get_logits_ith(context, -1), (vocabulary,)).argmax())]
        times.append(time.perf_counter())
    return times


serve(generate, bytes_per_token)
