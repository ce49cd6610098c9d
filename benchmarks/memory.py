"""Measure the peak memory, load included, of a reply that fills a context. Run as a module, this is one such reply."""

import subprocess
import sys
import time
from typing import Any

from benchmarks.common import endless, with_faders
from benchmarks.contestants import peak_memory
from benchmarks.shape import folder_of
from steertui.engine.options import DEFAULTS
from steertui.engine.requests import MessageRequest
from steertui.model.setup import LoadOptions

TOKENS = 16


def run(model: str) -> None:
    folder = str(folder_of(model))
    for context in ("1024", "4096"):
        for quantize in ("int8", "int4"):
            subprocess.run([sys.executable, "-m", "benchmarks.memory", folder, quantize, context], check=True)


def _main(folder: str, quantize: Any, context: str) -> None:
    from steertui.model.backends.fused.backend import FusedBackend
    from steertui.model.backends.fused.operations import PAGE

    began = time.perf_counter()
    model = endless(LoadOptions(folder, quantize=quantize, context=int(context)))
    loading, runtime = time.perf_counter() - began, with_faders(model)
    overhead, tokens_per_word = len(model.chat.prompt("a")), len(model.chat.encode(" a" * 100)) / 100
    message = "a" + " a" * int((model.context - TOKENS - overhead) / tokens_per_word)
    reply = runtime.generate(MessageRequest(message, DEFAULTS.changed(max_tokens=TOKENS)))
    shared, length = peak_memory(model.setup.device), len(reply.started.prompt_ids) + len(reply.tokens)
    # Had the reply been that long and the prompt short, the other three rows would have pages of their own.
    assert isinstance(model.backend, FusedBackend)
    pages = [model.backend.new_page().fill_(1) for _ in range(3 * model.context // PAGE)]
    print(
        f"{quantize}, {length:,} tokens: {shared / 1e9:.1f} GB; {peak_memory(model.setup.device) / 1e9:.1f} GB with "
        f"{len(pages)} more pages. Load {loading:.0f} s, prompt {reply.tokens[0].ms / 1000:.1f} s, "
        f"then {reply.tokens_per_second():.1f} tok/s"
    )


if __name__ == "__main__":
    _main(*sys.argv[1:])
