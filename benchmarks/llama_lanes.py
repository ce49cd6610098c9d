"""Time the four rows of a steered reply on a GGUF file against four bare sequences of llama.cpp, and a second start."""

import ctypes
import statistics
import subprocess
import sys
import time
from typing import Any

import llama_cpp
import numpy as np

from benchmarks.common import PROMPTS, endless, spread, with_faders
from steertui.engine.options import DEFAULTS
from steertui.engine.requests import MessageRequest
from steertui.model.setup import LoadOptions, Setup
from steertui.model.sources.gguf_files import GgufSource
from steertui.model.sources.source import parse

ROUNDS, TOKENS, ROWS = 5, 96, 4


def run(model: str) -> None:
    runtime = with_faders(endless(LoadOptions(model)))
    setup = runtime.model.setup
    print(f"{setup.precision} on {setup.device} ({setup.processor}), {setup.threads} threads, {setup.kernel}")
    bare = _Bare(setup)
    steered_speeds, bare_speeds = [], []
    for prompt in PROMPTS[: ROUNDS + 1]:  # They take turns, and the first round only warms up.
        reply = runtime.generate(MessageRequest(prompt, DEFAULTS.changed(max_tokens=TOKENS)))
        steered_speeds.append(reply.tokens_per_second())
        bare_speeds.append(bare.steps_per_second(reply.started.prompt_ids))
    ratios = np.divide(steered_speeds, bare_speeds)[1:].tolist()
    print(f"four steered rows: {spread(steered_speeds[1:], 'steps/s')}")
    print(f"four bare sequences: {spread(bare_speeds[1:], 'steps/s')}")
    print(f"ratio: {statistics.median(ratios):.2f} (from {min(ratios):.2f} to {max(ratios):.2f})")

    starts = []
    for _ in range(ROUNDS):
        began = time.perf_counter()
        command = [sys.executable, "-m", "steertui", "generate", "Hello", "--model", model, "--max-tokens", "1"]
        subprocess.run(command, check=True, capture_output=True)
        starts.append(time.perf_counter() - began)
    print(f"a second start, to the end of a reply of one token: {spread(starts, 's')}")


class _Bare:
    """llama.cpp with no callback. It takes each sequence's likeliest token, and does nothing else."""

    def __init__(self, setup: Setup) -> None:
        source = parse(setup.model)
        parts = source.on_this_machine() if isinstance(source, GgufSource) else None
        assert parts
        self._quiet = llama_cpp.llama_log_callback(lambda level, text, data: None)
        llama_cpp.llama_log_set(self._quiet, None)
        model = llama_cpp.llama_model_load_from_file(bytes(parts[0]), llama_cpp.llama_model_default_params())
        parameters = llama_cpp.llama_context_default_params()
        parameters.n_threads = parameters.n_threads_batch = setup.threads
        parameters.n_ctx, parameters.n_seq_max, parameters.kv_unified = 1024, ROWS, True
        self._context = llama_cpp.llama_init_from_model(model, parameters)
        self._vocabulary = llama_cpp.llama_vocab_n_tokens(llama_cpp.llama_model_get_vocab(model))

    def steps_per_second(self, prompt: tuple[int, ...]) -> float:
        memory = llama_cpp.llama_get_memory(self._context)
        llama_cpp.llama_memory_clear(memory, True)
        ids = (ctypes.c_int32 * len(prompt))(*prompt)
        assert not llama_cpp.llama_decode(self._context, llama_cpp.llama_batch_get_one(ids, len(prompt)))
        batch = llama_cpp.llama_batch_init(ROWS, 0, 1)
        batch.n_tokens = ROWS
        for row in range(ROWS):
            llama_cpp.llama_memory_seq_cp(memory, 0, row, -1, -1)
            batch.n_seq_id[row], batch.seq_id[row][0], batch.logits[row] = 1, row, True
        tokens, began = self._likeliest(1).repeat(ROWS), time.perf_counter()
        for step in range(TOKENS - 1):
            for row in range(ROWS):
                batch.token[row], batch.pos[row] = tokens[row], len(prompt) + step
            assert not llama_cpp.llama_decode(self._context, batch)
            tokens = self._likeliest(ROWS)
        llama_cpp.llama_batch_free(batch)
        return (TOKENS - 1) / (time.perf_counter() - began)

    def _likeliest(self, rows: int) -> Any:
        return np.ctypeslib.as_array(llama_cpp.llama_get_logits(self._context), (rows, self._vocabulary)).argmax(1)
