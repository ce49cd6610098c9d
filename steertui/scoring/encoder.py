"""Load the sentence encoder with which the judge tells what a text is about."""

import os
import threading
from collections.abc import Callable, Sequence
from concurrent import futures
from functools import cache, lru_cache
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np

from steertui.common import notices
from steertui.common.errors import explain
from steertui.common.jobs import Job
from steertui.common.text import size
from steertui.model.backends.interface import Floats

DEFAULT = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
"""It puts 50 languages into one space, so a reply in Chinese lies near its prompt in English."""
_MAX_TOKENS = 128

Encoder: TypeAlias = Callable[[str], Floats]
"""A function that gives a text's embedding, at unit length."""


def load_encoder() -> Job[Encoder | None]:
    """Load the encoder, or None after a notice if it can't be had. A download doesn't hold up the chat."""
    name = os.environ.get("STEERTUI_ENCODER") or DEFAULT
    while not futures.wait([_fetching(name)], timeout=0.02).done:
        yield 0.0
    return _loaded(name)


def embed(encoder: Encoder, texts: Sequence[str]) -> Job[Floats]:
    """Compute the texts' embeddings as [texts, width], pausing after each."""
    rows = []
    for text in texts:
        rows.append(encoder(text))
        yield len(rows) / len(texts)
    return np.stack(rows)


@cache
def _fetching(name: str) -> futures.Future[tuple[Path, Any]]:
    """Start to get the encoder's folder and tokenizer. An executor's thread would keep the process from ending."""
    result: futures.Future[tuple[Path, Any]] = futures.Future()

    def fetch() -> None:
        try:
            import transformers

            from steertui.model.sources import hub, local_code
            from steertui.model.sources.folder import SAFELY

            local_code.silence_transformers()
            folder = Path(name) if Path(name).is_dir() else hub.cached(name)
            if not folder:
                planned = hub.plan(name)
                notices.show(f"Downloading the judge's sentence encoder, {name}: {size(planned.size)}")
                folder = hub.download(planned)
            result.set_result((folder, transformers.AutoTokenizer.from_pretrained(folder, **SAFELY)))
        except Exception as error:  # `_loaded` reports it.
            result.set_exception(error)

    threading.Thread(target=fetch, daemon=True).start()
    return result


@cache
def _loaded(name: str) -> Encoder | None:
    import torch
    import transformers

    from steertui.model.sources import local_code

    try:
        folder, tokenizer = _fetching(name).result()
        config = local_code.config_of(folder)
        network = local_code.module_of(transformers.AutoModel, folder, config, torch.float32, "cpu")[0].eval()
    except Exception as error:  # A machine without a network can still steer, and judge in part.
        notices.show(
            f"Without the sentence encoder {name}, nothing checks that a reply answers its prompt. {explain(error)}"
        )
        return None

    @lru_cache(maxsize=4096)
    @torch.inference_mode()
    def encode(text: str) -> Floats:
        inputs = tokenizer(text, truncation=True, max_length=_MAX_TOKENS, return_tensors="pt")
        mean = network(**inputs).last_hidden_state[0].mean(0)
        result: Floats = torch.nn.functional.normalize(mean, dim=0).numpy()
        return result

    return encode
