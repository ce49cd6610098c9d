"""Load a model in transformers' format: find it, check that it fits, download it, and make it ready to run."""

import hashlib
import shutil
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from importlib.metadata import distributions
from pathlib import Path
from typing import Any

import torch
import transformers
from safetensors import safe_open

from steertui.common import paths
from steertui.common.errors import UserError, explain
from steertui.common.files import locked
from steertui.common.install import install_command
from steertui.common.jobs import ProgressCallback
from steertui.common.text import size
from steertui.model import fingerprint, sampling_settings
from steertui.model.backends.fused.architecture import architecture_of
from steertui.model.backends.interface import Backend
from steertui.model.chat.chat_format import ChatFormat
from steertui.model.model import Model
from steertui.model.planning import hardware, model_size, small_gpu, usual_precision
from steertui.model.planning.memory_plan import MemoryPlan
from steertui.model.setup import KERNEL_VERSION, LoadOptions, Setup
from steertui.model.sources import checkpoint, hub, local_code
from steertui.model.sources import folder as folders
from steertui.model.sources.catalog import short_name
from steertui.model.sources.folder import SAFELY, StoredTensors

_TOKENIZERS_EXTRA = ("protobuf", "sentencepiece", "tiktoken")
_EMBEDDINGS = ("embed_tokens.weight", "wte.weight", "embed_in.weight", "embeddings.weight")


def load_torch(
    name: str,
    load_options: LoadOptions,
    report: ProgressCallback,
    revisions_in_use: Callable[[], Collection[str]] | None,
) -> Model:
    local_code.silence_transformers()
    machine = hardware.inspect(load_options.device)
    small_gpu.use_gguf_if_decided(name, machine, load_options)
    source = checkpoint.find(name, load_options.revision, partial(_download, name, load_options, machine, report))
    files = folders.LoadedFiles(source.files())
    # Earlier releases left out an adapter that lay beside its base, and logged the base's revision.
    if load_options.logged_revision and source.adapter == source.base:
        bare = replace(source, adapter=None)
        source = bare if bare.revision(revisions_in_use) == load_options.logged_revision else source
    folder = source.base
    if source.adapter:
        folder = _merged(name, source, source.revision(revisions_in_use), files, report)
        files = folders.LoadedFiles(checkpoint.Checkpoint(folder, from_hub=False).files())
    model_type, stored = folders.model_type(folder), folders.tensors(folder)
    report(f"Loading {short_name(name)}", None)
    with _explained(name):
        config = local_code.config_of(folder)
        if architecture_of(config) is None:
            model_size.from_config(config, folder)  # This refuses a model that can't be steered.
        measured, eos_tokens = model_size.from_files(config, folder, stored), _end_tokens(config, source.generation)
    tokenizer = tokenizer_of(name, source.tokenizer)
    eos_tokens.add(tokenizer.eos_token_id)
    plan = small_gpu.plan(name, machine, measured, load_options)
    machine = machine if plan.device == machine.device else hardware.inspect(plan.device)
    backend = _backend(name, folder, config, stored, plan, load_options.round_inputs, report)
    usual_precision.record(name, machine, load_options, plan.precision)
    chat = ChatFormat(tokenizer)
    setup = Setup(
        model=name,
        revision=source.revision(revisions_in_use),
        template=chat.digest,
        device=plan.device,
        dtype=plan.precision.dtype,
        backend=backend.name,
        kernel=backend.kernel,
        rounds_inputs=backend.rounds_inputs,
        processor=machine.processor,
        threads=machine.threads,
        torch=str(torch.__version__),
        transformers=transformers.__version__,
        quantize=plan.precision.quantize,
        context=plan.context,
        kernel_version=KERNEL_VERSION,
    )
    hidden_size = config.get_text_config(decoder=True).hidden_size
    # A background job's cache stays within 2 GB, and leaves room for a chat.
    batch_tokens = int(min(2e9, (plan.free - plan.fixed) / 2) / plan.per_token)
    ends = frozenset((eos_tokens - {None}) | chat.turn_end())
    model = Model(
        backend=backend,
        chat=chat,
        setup=setup,
        hidden_size=hidden_size,
        context=plan.context,
        end_tokens=ends,
        parameters=measured.parameters,
        model_type=model_type,
        batch_tokens=batch_tokens,
        folder=folder,
        files=files,
        sampling=sampling_settings.published(source.generation),
        fingerprint=_fingerprint(stored),
    )
    files.check()
    return model


def _merged(
    name: str, source: checkpoint.Checkpoint, revision: str, files: folders.LoadedFiles, report: ProgressCallback
) -> Path:
    """Return the cache's copy of a model with its adapter merged in. The first start makes it."""
    assert source.adapter
    copies = paths.cache() / "merged" / hashlib.sha256(bytes(source.adapter)).hexdigest()[:16]
    with locked(copies):
        if not (copies / revision).is_dir():
            report(f"Merging the adapter of {short_name(name)}", None)
            from steertui.model.loading import adapter  # peft takes seconds to import.

            shutil.rmtree(copies, ignore_errors=True)  # These are of the adapter's earlier states.
            with _explained(name):
                adapter.merge(source.base, source.adapter, copies / "draft")
            files.check()
            (copies / "draft").rename(copies / revision)
    return copies / revision


def _fingerprint(stored: StoredTensors) -> tuple[float, ...]:
    if not (name := next((name for name in sorted(stored) if name.endswith(_EMBEDDINGS)), None)):
        return ()
    with safe_open(stored[name].path, "pt") as file:
        return fingerprint.of_rows(file.get_slice(name)[fingerprint.TOKENS].float().numpy())


def _download(
    name: str,
    load_options: LoadOptions,
    machine: hardware.Machine,
    report: ProgressCallback,
    repo: str,
    revision: str | None,
) -> Path:
    """Download a repository for the model `name`. That is the model's own, or else the base of its adapter."""
    report(f"Looking up {repo}", None)
    planned = hub.plan(repo, revision)
    if planned.config == folders.ADAPTER_CONFIG:
        doing = f"Downloading {short_name(repo)}: {size(planned.size)}"
        return hub.download(planned, lambda done: report(doing, min(1.0, done / max(1, planned.size))))
    folder = hub.download(replace(planned, files={}), lambda done: None)  # This fetches only config.json.
    folders.model_type(folder)
    with _explained(repo):
        expected = model_size.from_config(local_code.config_of(folder), folder)
    plan = small_gpu.plan(name, machine, expected, load_options)
    planned = replace(planned, files={file: length for file, length in planned.files.items() if file != "config.json"})
    doing = (
        f"Downloading {short_name(repo)}: {size(planned.size)}. It fits: it needs about {size(plan.memory)} "
        f"of the {size(plan.free)} free on {plan.device}, in {plan.precision}"
    )
    report(doing, 0.0)
    return hub.download(planned, lambda done: report(doing, min(1.0, done / max(1, planned.size))))


def tokenizer_of(name: str, folder: Path) -> Any:
    try:
        with _explained(name):
            return transformers.AutoTokenizer.from_pretrained(folder, **SAFELY)
    except UserError:
        # transformers' own error asks for tiktoken, whichever of the extra's packages is missing.
        unconverted = any(folder.glob("*.model")) and not (folder / "tokenizer.json").exists()
        lacking = [package for package in _TOKENIZERS_EXTRA if not any(distributions(name=package))]
        if not unconverted or not lacking:
            raise
        command = install_command(*lacking)
        raise UserError(f"{name} has no tokenizer.json, so it needs the `tokenizers` extra. Run: {command}") from None


def _end_tokens(config: Any, folder: Path) -> set[Any]:
    if (folder / "generation_config.json").is_file():
        ends = transformers.GenerationConfig.from_pretrained(folder, local_files_only=True).eos_token_id
    else:
        ends = transformers.GenerationConfig.from_model_config(config).eos_token_id
    return set(ends if isinstance(ends, list) else [ends])


def _backend(
    name: str,
    folder: Path,
    config: Any,
    stored: StoredTensors,
    plan: MemoryPlan,
    round_inputs: bool,
    report: ProgressCallback,
) -> Backend:
    doing = f"Loading {short_name(name)}" + (f" in {plan.precision}" if plan.precision.quantize != "none" else "")
    report("Getting the kernels ready. The first start compiles them" if plan.fused else doing, None)
    if plan.fused and (architecture := architecture_of(config)):
        from steertui.model.backends.fused.backend import FusedBackend

        return FusedBackend(
            config, architecture, stored, plan.precision, plan.context, partial(report, doing), round_inputs
        )
    # transformers' model code takes seconds to import.
    from steertui.model.backends.transformers.backend import TransformersBackend

    with _explained(name):
        return TransformersBackend(
            folder, config, plan.precision, plan.device, plan.spread, folders.half_dtype(stored), round_inputs
        )


@contextmanager
def _explained(name: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # Every architecture and file format fails in its own way.
        if "trust_remote_code" in str(error):
            raise UserError(f"{name} needs its own code, which steertui never runs. Pick another model.") from None
        raise UserError(f"Can't load {name} as a causal language model. {explain(error)}") from None
