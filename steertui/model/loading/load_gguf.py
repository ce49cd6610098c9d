"""Load a GGUF model on llama.cpp. Nothing here imports torch."""

import os
import shutil
from collections.abc import Mapping
from functools import partial
from pathlib import Path

import psutil

from steertui.common import notices
from steertui.common.errors import UserError
from steertui.common.jobs import ProgressCallback
from steertui.common.text import size
from steertui.model import sampling_settings
from steertui.model.backends.llama import installation
from steertui.model.backends.llama.backend import LlamaBackend
from steertui.model.backends.llama.messages import MAX_ROWS, Device, Loaded
from steertui.model.backends.llama.process import LlamaProcess
from steertui.model.backends.llama.tokenizer import GgufTokenizer
from steertui.model.chat.chat_format import ChatFormat
from steertui.model.model import Model, chunk_for
from steertui.model.planning.gguf_placement import Placement, place
from steertui.model.planning.memory_fit import GOOD_TOKENS, LANES, context_within
from steertui.model.setup import KERNEL_VERSION, LoadOptions, Setup
from steertui.model.sources import gguf_files, revision
from steertui.model.sources.catalog import short_name
from steertui.model.sources.folder import LoadedFiles
from steertui.model.sources.gguf_files import GgufSource

_FEWEST_TOKENS, _FEWEST_ROWS = 512, 16
_SAMPLING_KEYS = {"temperature": "temp", "top_k": "top_k", "top_p": "top_p", "min_p": "min_p"}


def load_gguf(source: GgufSource, options: LoadOptions, report: ProgressCallback) -> Model:
    paths, label = source.on_this_machine(), short_name(source.name)
    for path in paths or []:
        gguf_files.check(path)
    if not installation.is_installed():
        can_use_cuda = options.device == "auto" and shutil.which("nvcc") and shutil.which("nvidia-smi")
        device = "cuda" if can_use_cuda else options.device
        raise UserError(f"{label} is a GGUF model, so it needs {installation.advice(device)}")
    report("Starting llama.cpp", None)
    process = LlamaProcess()
    gpus: list[Device] = process.call("gpus")
    memory = psutil.virtual_memory().available
    paths = paths or source.download(memory + sum(gpu.free for gpu in gpus if not gpu.integrated), report)
    files = LoadedFiles(paths)
    header = process.call("header", paths)
    metadata, threads = header.metadata, _threads()
    architecture = _architecture(label, metadata)
    if not header.weight_bytes:
        raise UserError(f"{label} has a model's description or vocabulary, but no weights.")
    layers = int(metadata[f"{architecture}.block_count"])
    cache = layers * _layer_cache_bytes(metadata, architecture) * max(LANES * GOOD_TOKENS, options.context or 0)
    placement = place(label, header.weight_bytes, cache, layers, options.device, gpus, memory)
    doing = f"Loading {label}"
    report(doing, None)
    try:
        on_gpus = [gpu.name for gpu in placement.gpus]
        loaded = process.load(paths, on_gpus, placement.gpu_layers, threads, files=files, report=partial(report, doing))
    except UserError as error:
        raise UserError(f"Can't load {label}. {error}") from None
    if 0 < placement.fraction_on_gpus < 1:
        notices.show(f"Only {placement.fraction_on_gpus:.0%} of {label} fits on the GPU. The rest runs on the CPU.")

    template, bos = str(metadata.get("tokenizer.chat_template", "")) or None, loaded.vocabulary.bos
    tokenizer = GgufTokenizer(loaded.vocabulary, template, partial(process.call, "tokenize"))
    # llama.cpp's server starts a prompt with BOS wherever the tokenizer adds one, whatever the template writes.
    chat = ChatFormat(tokenizer, bos if tokenizer.encode("a", add_special_tokens=True)[0] == bos else None)
    context = _context(label, loaded, placement.free, options.context)
    backend = LlamaBackend(process, loaded, _kernel(loaded, placement), chunk_for(loaded.parameters, placement.device))
    setup = Setup(
        model=source.name,
        revision=revision.of_gguf(paths),
        template=chat.digest,
        device=placement.device,
        dtype="float16",
        backend=backend.name,
        kernel=backend.kernel,
        rounds_inputs=backend.rounds_inputs,
        processor=placement.gpus[0].description if placement.gpus else loaded.processor,
        threads=threads,
        torch="",
        transformers="",
        context=context,
        kernel_version=KERNEL_VERSION,
        gguf=loaded.file_type,
    )
    files.check()
    # A background job's cache stays within 2 GB. While it grows or waits for a chat, there is a second copy of it.
    budget = min(2e9, placement.free / 3)
    return Model(
        backend=backend,
        chat=chat,
        setup=setup,
        hidden_size=loaded.hidden_size,
        context=context,
        end_tokens=loaded.vocabulary.ends | chat.turn_end(),
        parameters=loaded.parameters,
        model_type=architecture,
        batch_tokens=int(budget / max(1, loaded.bytes_per_token)),
        folder=paths[0].parent,
        files=files,
        sampling=_sampling(metadata, paths[0]),
        fingerprint=header.fingerprint,
        max_rows=min(MAX_ROWS, max(_FEWEST_ROWS, int(budget / 2 / max(1, loaded.bytes_per_row)))),
    )


def _architecture(label: str, metadata: Mapping[str, object]) -> str:
    """Read the name of the architecture, and refuse a file that holds something other than a language model."""
    architecture = str(metadata.get("general.architecture", ""))
    if architecture == "controlvector":
        raise UserError(
            f"{label} is a control vector, and no model. Put it on a fader with: "
            "steertui directions import FILE --model MODEL --name NAME"
        )
    if metadata.get("general.type") == "adapter":
        raise UserError(f"{label} is an adapter, and no model. Merge it into its model with llama-export-lora.")
    if architecture == "clip":
        raise UserError(f"{label} is the part of a model that reads images or sound. Name the language model's file.")
    if metadata.get(f"{architecture}.pooling_type") or not metadata.get(f"{architecture}.attention.causal", True):
        raise UserError(f"{label} is an embedding model, which writes no text. Pick a chat model.")
    if metadata.get("split.no"):
        raise UserError(f"{label} is a later part of a split model. Name the first, and keep the parts' own names.")
    if not isinstance(metadata.get(f"{architecture}.block_count"), int):
        raise UserError(f"{label} is a GGUF file, but it holds no language model.")
    return architecture


def _layer_cache_bytes(metadata: Mapping[str, str | int | float], architecture: str) -> int:
    """Estimate a layer's keys and values for one token. Where layers differ, common numbers stand in for theirs."""
    heads = int(metadata.get(f"{architecture}.attention.head_count", 0))
    usual_width = int(metadata.get(f"{architecture}.embedding_length", 0)) // heads if heads else 128
    width = int(metadata.get(f"{architecture}.attention.key_length", usual_width))
    return 2 * 2 * width * int(metadata.get(f"{architecture}.attention.head_count_kv", min(heads, 8) or 8))


def _threads() -> int:
    """Count the physical cores that this process may use. As for PyTorch, OMP_NUM_THREADS overrides that."""
    if (asked := os.environ.get("OMP_NUM_THREADS", "")).isdecimal() and int(asked):
        return int(asked)
    cores = psutil.cpu_count(logical=False) or os.cpu_count() or 1
    return min(cores, len(os.sched_getaffinity(0))) if hasattr(os, "sched_getaffinity") else cores


def _context(label: str, loaded: Loaded, free: float, asked: int | None) -> int:
    """Choose the context limit. Lanes share the cache of their prompt, so an asked one need only fit one row."""
    room = (free - LANES * loaded.bytes_per_row) / max(1, loaded.bytes_per_token) / (1 if asked else LANES)
    if room < (needed := min(asked or _FEWEST_TOKENS, loaded.max_context)):
        raise UserError(
            f"Beside {label}, only {size(max(0, free))} of memory is free, which is too little for {needed:,} tokens. "
            "Close other programs, lower --context, or pick a smaller file."
        )
    return context_within(room, loaded.max_context, asked)


def _kernel(loaded: Loaded, placement: Placement) -> str:
    kernel = f"llama-cpp-python {loaded.version}"
    kernel += f", over {len(placement.gpus)} GPUs" if len(placement.gpus) > 1 else ""
    return kernel + (f", with {placement.gpu_layers} layers on the GPU" if placement.gpu_layers > 0 else "")


def _sampling(metadata: Mapping[str, object], path: Path) -> sampling_settings.SamplingSettings:
    given = {name: metadata.get(f"general.sampling.{key}") for name, key in _SAMPLING_KEYS.items()}
    if all(value is None for value in given.values()):  # Many files were converted before these keys existed.
        return sampling_settings.USUAL_FOR_THINKING
    # The file has them in 32 bits, where 0.6 is 0.60000002.
    return sampling_settings.from_config(
        {name: round(value, 6) if isinstance(value, float) else value for name, value in given.items()}, path
    )
