"""Load a model: find it, check that it fits, download it, and make it ready to run."""

import logging
import shlex
import sys
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from importlib.metadata import distributions
from pathlib import Path
from typing import Any

import torch
import transformers
from huggingface_hub.utils import logging as hub_logging
from torch import nn

from steertui.errors import UserError, explain
from steertui.model import fit as fitting
from steertui.model import folder as folders
from steertui.model import hardware, hub, local_code, revision
from steertui.model.catalog import resolve, short
from steertui.model.chat import ChatFormat
from steertui.model.fit import Bulk, Fit
from steertui.model.folder import SAFELY, Stored
from steertui.model.fused import weights
from steertui.model.fused.design import design_of
from steertui.model.fused.devices import kernels_for
from steertui.model.fused.network import FusedNetwork
from steertui.model.network import Network
from steertui.model.setup import KERNEL_VERSION, Choice, Setup
from steertui.text import size
from steertui.work import Report

_TOKENIZERS_EXTRA = ("protobuf", "sentencepiece", "tiktoken")


@dataclass(frozen=True)
class Model:
    network: Network
    chat: ChatFormat
    setup: Setup
    fit: Fit
    width: int
    end_tokens: frozenset[int]
    parameters: float
    model_type: str

    @property
    def layers(self) -> tuple[nn.Module, ...]:
        return self.network.layers

    @property
    def context(self) -> int:
        return self.fit.context

    @property
    def chunk(self) -> int:
        """How many tokens one forward pass reads. It bounds how long a stop or a chat waits for the model."""
        return max(48, min(512, int(1e11 / self.parameters))) if self.setup.device == "cpu" else 1024

    @property
    def batch_rows(self) -> int:
        """How many rows a background job may write at once."""
        return max(8, min(64, int(4e10 / self.parameters))) if self.setup.device == "cpu" else 64

    @property
    def batch_tokens(self) -> int:
        """How many tokens, over all rows, keep a job's key-value cache within 2 GB, and leave room for a chat."""
        return int(min(2e9, (self.fit.free - self.fit.fixed) / 2) / self.fit.per_token)


def load(
    choice: Choice,
    report: Report = lambda doing, share: None,
    revisions_in_use: Callable[[], Collection[str]] | None = None,
) -> Model:
    # Their warnings and progress bars would tear the screen.
    transformers.logging.set_verbosity(logging.CRITICAL)
    transformers.logging.disable_progress_bar()
    hub_logging.set_verbosity(logging.CRITICAL)

    name = resolve(choice.model)
    machine = hardware.inspect(choice.device)
    local = Path(name).is_absolute() and Path(name).is_dir()
    folder = Path(name) if local else hub.cached(name, choice.revision) or _download(name, choice, machine, report)
    if lacking := folders.missing(folder):
        raise UserError(f"{name} lacks {lacking}. It must be a model as `save_pretrained` writes it.")
    kind, stored = folders.model_type(folder), folders.tensors(folder)
    report(f"Loading {short(name)}", None)
    with _explained(name):
        config = local_code.config_of(folder)
        bulk, ends = _bulk(config, folder, stored), _end_tokens(config, folder)
    tokenizer = _tokenizer(name, folder)
    ends.add(tokenizer.eos_token_id)
    fit = fitting.require(machine, bulk, choice, short(name))
    network = _network(name, folder, config, stored, fit, report)
    chat = ChatFormat(tokenizer)
    setup = Setup(
        model=name,
        revision=revision.of_folder(folder, revisions_in_use) if local else folder.name,
        template=chat.digest,
        device=fit.device,
        dtype=fit.precision.dtype,
        kernel=network.kernel,
        processor=machine.processor if fit.device == machine.device else hardware.inspect(fit.device).processor,
        threads=machine.threads,
        torch=str(torch.__version__),
        transformers=transformers.__version__,
        quantize=fit.precision.quantize,
        context=fit.context,
        kernel_version=KERNEL_VERSION,
    )
    width = config.get_text_config(decoder=True).hidden_size
    return Model(network, chat, setup, fit, width, frozenset(ends - {None} | chat.turn_end()), bulk.parameters, kind)


def _download(repo: str, choice: Choice, machine: hardware.Machine, report: Report) -> Path:
    report(f"Looking up {repo}", None)
    planned = hub.plan(repo, choice.revision)
    fit = fitting.require(machine, Bulk.guess(planned.parameters, repo), choice, short(repo))
    doing = (
        f"Downloading {short(repo)}: {size(planned.size)}. It fits: it needs about {size(fit.memory)} "
        f"of the {size(fit.free)} free on {fit.device}, in {fit.precision}"
    )
    report(doing, 0.0)
    return hub.download(planned, lambda done: report(doing, min(1.0, done / max(1, planned.size))))


def _tokenizer(name: str, folder: Path) -> Any:
    try:
        with _explained(name):
            return transformers.AutoTokenizer.from_pretrained(folder, **SAFELY)
    except UserError:
        # transformers asks for tiktoken, whichever of these it lacks.
        unconverted = any(folder.glob("*.model")) and not (folder / "tokenizer.json").exists()
        if unconverted and (lacking := [it for it in _TOKENIZERS_EXTRA if not any(distributions(name=it))]):
            command = shlex.join([sys.executable, "-m", "pip", "install", *lacking])
            raise UserError(
                f"{name} has no tokenizer.json, so it needs the `tokenizers` extra. Run: {command}"
            ) from None
        raise


def _bulk(config: Any, folder: Path, stored: Mapping[str, Stored]) -> Bulk:
    text, design = config.get_text_config(decoder=True), design_of(config)
    heads = getattr(text, "num_attention_heads", 1)
    head_width = getattr(text, "head_dim", None) or text.hidden_size / heads
    return Bulk(
        parameters=folders.count_parameters(folder, stored),
        tables=sum(it.size for it in stored.values() if it.shape == (text.vocab_size, text.hidden_size)),
        cached=2 * text.num_hidden_layers * (getattr(text, "num_key_value_heads", None) or heads) * head_width,
        longest=getattr(text, "max_position_embeddings", None) or 2048,
        model_type=config.model_type,
        fusable=design is not None and weights.readable(design, stored),
        saved_bytes=2 if {it.dtype for it in stored.values() if len(it.shape) == 2} in ({"BF16"}, {"F16"}) else 4,
    )


def _end_tokens(config: Any, folder: Path) -> set[Any]:
    if (folder / "generation_config.json").is_file():
        ends = transformers.GenerationConfig.from_pretrained(folder, local_files_only=True).eos_token_id
    else:
        ends = transformers.GenerationConfig.from_model_config(config).eos_token_id
    return set(ends if isinstance(ends, list) else [ends])


def _network(name: str, folder: Path, config: Any, stored: Mapping[str, Stored], fit: Fit, report: Report) -> Network:
    doing = f"Loading {short(name)}" + (f" in {fit.precision}" if fit.precision.quantize != "none" else "")
    report("Getting the kernels ready. The first start compiles them" if fit.fused else doing, None)
    if fit.fused and (design := design_of(config)) and (kernels := kernels_for(torch.device(fit.device))):
        read = weights.read(design, stored, fit.precision, fit.device, kernels.SIDE, lambda share: report(doing, share))
        return FusedNetwork(config, design, read, kernels, getattr(torch, fit.precision.dtype), fit.context)
    # transformers' model code takes seconds to import.
    from steertui.model.stock import StockNetwork

    with _explained(name):
        return StockNetwork(folder, config, fit)


@contextmanager
def _explained(name: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # Every architecture and file format fails in its own way.
        if "trust_remote_code" in str(error):
            raise UserError(f"{name} needs its own code, which steertui never runs. Pick another model.") from None
        raise UserError(f"Can't load {name} as a causal language model. {explain(error)}") from None
