"""Load a model: find it, check that it fits, download it, and make it ready to run."""

import logging
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
import transformers
from huggingface_hub.utils import logging as hub_logging
from torch import nn

from steertui.errors import UserError, explain
from steertui.model import folder as folders
from steertui.model import hardware, hub, kernels, layers
from steertui.model.catalog import resolve, short
from steertui.model.chat import ChatFormat
from steertui.model.setup import Choice, Dtype, Setup
from steertui.text import size

Report = Callable[[str, float | None], None]
"""Gets what is happening, and the share done if that is known."""

SAFELY: dict[str, Any] = {"local_files_only": True, "trust_remote_code": False}


@dataclass(frozen=True)
class Model:
    network: Any
    layers: tuple[nn.Module, ...]
    chat: ChatFormat
    setup: Setup
    width: int
    context: int
    end_tokens: frozenset[int]
    parameters: int

    @property
    def chunk(self) -> int:
        """How many tokens one forward pass reads. It bounds how long a stop or a chat waits for the model."""
        return max(48, min(512, int(1e11 / self.parameters))) if self.setup.device == "cpu" else 2048

    @property
    def batch_rows(self) -> int:
        """How many rows a background job may write at once."""
        return max(8, min(64, int(4e10 / self.parameters))) if self.setup.device == "cpu" else 64

    @property
    def batch_tokens(self) -> int:
        """How many tokens, over all rows, keep a job's key-value cache within about 2 GB."""
        config = self.network.config.get_text_config(decoder=True)
        heads = getattr(config, "num_attention_heads", 1)
        width = self.width * (getattr(config, "num_key_value_heads", None) or heads) / heads
        return int(2e9 / (2 * len(self.layers) * width * self.network.dtype.itemsize))


def load(choice: Choice, report: Report = lambda doing, share: None) -> Model:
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
    parameters = folders.count_parameters(folder)
    dtype = machine.dtype_for(parameters, choice.dtype, folders.model_type(folder))
    machine.require_room(short(name), parameters, dtype)

    report(f"Loading {short(name)}", None)
    network, tokenizer = _read(name, folder, machine.device, dtype)
    config = network.config.get_text_config(decoder=True)
    blocks = layers.find(network, config.num_hidden_layers)
    chat = ChatFormat(tokenizer)
    configured = network.generation_config.eos_token_id
    ends = {*(configured if isinstance(configured, list) else [configured]), tokenizer.eos_token_id}
    setup = Setup(
        model=name,
        revision=folders.fingerprint(folder) if local else folder.name,
        template=chat.digest,
        device=machine.device,
        dtype=dtype,
        kernel=kernels.install(network, network.config.model_type, machine.device, dtype),
        processor=machine.processor,
        threads=machine.threads,
        torch=str(torch.__version__),
        transformers=transformers.__version__,
    )
    return Model(
        network,
        blocks,
        chat,
        setup,
        width=config.hidden_size,
        context=getattr(config, "max_position_embeddings", None) or 2048,
        end_tokens=frozenset(ends - {None} | chat.turn_end()),
        parameters=parameters,
    )


def _download(repo: str, choice: Choice, machine: hardware.Machine, report: Report) -> Path:
    report(f"Looking up {repo}", None)
    planned = hub.plan(repo, choice.revision)
    dtype = machine.dtype_for(planned.parameters, choice.dtype)
    machine.require_room(short(repo), planned.parameters, dtype)
    needed = hardware.memory_needed(planned.parameters, dtype)
    doing = (
        f"Downloading {short(repo)}: {size(planned.size)}. It fits: it needs about {size(needed)} "
        f"of the {size(machine.free)} free on {machine.device}"
    )
    report(doing, 0.0)
    return hub.download(planned, lambda done: report(doing, min(1.0, done / max(1, planned.size))))


def _read(name: str, folder: Path, device: str, dtype: Dtype) -> tuple[Any, Any]:
    try:
        tokenizer = transformers.AutoTokenizer.from_pretrained(folder, **SAFELY)
        loaded: Any = transformers.AutoModelForCausalLM.from_pretrained(
            folder,
            dtype=getattr(torch, dtype),
            device_map=device,
            weights_only=True,
            output_loading_info=True,
            **SAFELY,
        )
    except Exception as error:  # Every architecture and file format fails in its own way.
        if "trust_remote_code" in str(error):
            raise UserError(f"{name} needs its own code, which steertui never runs. Pick another model.") from None
        raise UserError(f"Can't load {name} as a causal language model. {explain(error)}") from None
    network, found = loaded
    if absent := sorted(found["missing_keys"]):
        # transformers would fill them with random numbers.
        raise UserError(f"{name} isn't a whole causal language model: it has no weights for {absent[0]}.")
    return network.eval().requires_grad_(False), tokenizer
