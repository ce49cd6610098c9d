"""Load a model in transformers' format on the fused back end or on transformers' own code, as its plan says."""

from functools import partial
from importlib.metadata import distributions
from pathlib import Path
from typing import Any

import torch
import transformers
from safetensors import safe_open

from steertui.common.errors import UserError
from steertui.common.install import install_command
from steertui.common.jobs import ProgressCallback
from steertui.model import fingerprint, sampling_settings
from steertui.model.backends.fused.architecture import architecture_of
from steertui.model.backends.interface import Backend
from steertui.model.chat.chat_format import ChatFormat
from steertui.model.loading.open_checkpoint import Opened
from steertui.model.model import Model
from steertui.model.planning.memory_fit import Fit
from steertui.model.planning.plan import TorchPlan
from steertui.model.setup import KERNEL_VERSION, Setup
from steertui.model.sources import folder as folders
from steertui.model.sources import local_code
from steertui.model.sources.catalog import short_name
from steertui.model.sources.folder import SAFELY, StoredTensors, load_errors_explained
from steertui.model.sources.revision import InUse

_TOKENIZERS_EXTRA = ("protobuf", "sentencepiece", "tiktoken")
_EMBEDDINGS = ("embed_tokens.weight", "wte.weight", "embed_in.weight", "embeddings.weight")


def load_torch(plan: TorchPlan, opened: Opened, round_inputs: bool, in_use: InUse, report: ProgressCallback) -> Model:
    name, fit, checkpoint, folder = plan.source.name, plan.fit, opened.checkpoint, opened.folder
    config, stored = local_code.config_of(folder), folders.tensors(folder)
    with load_errors_explained(name):
        eos_tokens = _end_tokens(config, checkpoint.generation)
    tokenizer = tokenizer_of(name, checkpoint.tokenizer)
    backend = _backend(name, folder, config, stored, fit, round_inputs, report)
    chat = ChatFormat(tokenizer)
    setup = Setup(
        model=name,
        revision=checkpoint.revision(in_use),
        template=chat.digest,
        device=fit.machine.device,
        dtype=fit.precision.dtype,
        backend=backend.name,
        kernel=backend.kernel,
        rounds_inputs=backend.rounds_inputs,
        processor=fit.machine.processor,
        threads=fit.machine.threads,
        torch=str(torch.__version__),
        transformers=transformers.__version__,
        quantize=fit.precision.quantize,
        context=fit.context,
        kernel_version=KERNEL_VERSION,
    )
    model = Model(
        backend=backend,
        chat=chat,
        setup=setup,
        hidden_size=config.get_text_config(decoder=True).hidden_size,
        context=fit.context,
        end_tokens=frozenset({*eos_tokens, tokenizer.eos_token_id, *chat.turn_end()} - {None}),
        parameters=plan.size.parameters,
        model_type=plan.size.model_type,
        # A background job's cache stays within 2 GB, and leaves room for a chat.
        batch_tokens=int(min(2e9, (fit.free - fit.fixed) / 2) / fit.per_token),
        folder=folder,
        files=opened.files,
        sampling=sampling_settings.published(checkpoint.generation),
        fingerprint=_fingerprint(stored),
    )
    opened.files.check()
    return model


def _fingerprint(stored: StoredTensors) -> tuple[float, ...]:
    if not (name := next((name for name in sorted(stored) if name.endswith(_EMBEDDINGS)), None)):
        return ()
    with safe_open(stored[name].path, "pt") as file:
        return fingerprint.of_rows(file.get_slice(name)[fingerprint.TOKENS].float().numpy())


def tokenizer_of(name: str, folder: Path) -> Any:
    try:
        with load_errors_explained(name):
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
    name: str, folder: Path, config: Any, stored: StoredTensors, fit: Fit, round_inputs: bool, report: ProgressCallback
) -> Backend:
    precision = fit.precision
    doing = f"Loading {short_name(name)}" + (f" in {precision}" if precision.quantize != "none" else "")
    report("Getting the kernels ready. The first start compiles them" if fit.fused else doing, None)
    if fit.fused and (architecture := architecture_of(config)):
        from steertui.model.backends.fused.backend import FusedBackend

        return FusedBackend(config, architecture, stored, precision, fit.context, partial(report, doing), round_inputs)
    # transformers' model code takes seconds to import.
    from steertui.model.backends.transformers.backend import TransformersBackend

    with load_errors_explained(name):
        device, saved_dtype = fit.machine.device, folders.half_dtype(stored)
        return TransformersBackend(folder, config, precision, device, fit.spread, saved_dtype, round_inputs)
