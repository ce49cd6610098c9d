"""Make random weights in the shape of a model. Speed and memory don't depend on the values."""

import json
from pathlib import Path

import torch
import transformers
from safetensors.torch import save_file
from tokenizers import Tokenizer, decoders, models, pre_tokenizers

from steertui.model.sources import hub
from steertui.model.sources.source import parse

_QWEN8B = {"vocab_size": 151936, "hidden_size": 4096, "intermediate_size": 12288, "num_hidden_layers": 36}
_QWEN8B |= {"num_attention_heads": 32, "num_key_value_heads": 8, "head_dim": 128, "max_position_embeddings": 40960}
# This makes about 0.8 billion parameters, in architectures that have no fused path.
_SMALL = {"vocab_size": 32064, "hidden_size": 1536, "intermediate_size": 6144, "num_hidden_layers": 20}
_SMALL |= {"num_attention_heads": 12, "num_key_value_heads": 4, "max_position_embeddings": 4096}
SHAPES = {
    "qwen8b-shape": ("qwen3", _QWEN8B),
    "phi3-shape": ("phi3", _SMALL),
    "olmo2-shape": ("olmo2", _SMALL),
    "starcoder2-shape": ("starcoder2", _SMALL | {"num_hidden_layers": 28}),
}
_SHARDS = 16


def folder_of(model: str) -> Path:
    if model in SHAPES:
        return _make_once(Path(".peers/models", model).resolve(), *SHAPES[model])
    name = parse(model).name
    return Path(name) if Path(name).is_dir() else hub.cached(name) or hub.download(hub.plan(name))


def _make_once(folder: Path, model_type: str, shape: dict[str, int]) -> Path:
    if (folder / "config.json").exists():
        return folder
    settings = shape | {"tie_word_embeddings": False, "dtype": "bfloat16", "bos_token_id": 0, "eos_token_id": 256}
    config = transformers.AutoConfig.for_model(model_type, **settings)
    with torch.device("meta"):
        empty_model = transformers.AutoModelForCausalLM.from_config(config)
    shapes = {name: weight.shape for name, weight in empty_model.named_parameters()}
    # Drawing 8 billion numbers takes minutes, so a prime count of them is repeated.
    pool = (0.02 * torch.randn(1_000_003, generator=torch.Generator().manual_seed(0))).bfloat16()

    def weights(number: int, shape: torch.Size) -> torch.Tensor:
        if len(shape) == 1:
            return torch.ones(shape, dtype=torch.bfloat16)
        return pool.roll(number * 7919).repeat(shape.numel() // len(pool) + 1)[: shape.numel()].view(shape)

    folder.mkdir(parents=True, exist_ok=True)
    files = {
        name: f"model-{at * _SHARDS // len(shapes) + 1:05}-of-{_SHARDS:05}.safetensors"
        for at, name in enumerate(shapes)
    }
    for file in dict.fromkeys(files.values()):
        tensors = {name: weights(at, shapes[name]) for at, name in enumerate(shapes) if files[name] == file}
        save_file(tensors, folder / file, {"format": "pt"})
    (folder / "model.safetensors.index.json").write_text(json.dumps({"metadata": {}, "weight_map": files}))
    alphabet = sorted(pre_tokenizers.ByteLevel.alphabet())
    core = Tokenizer(models.BPE({character: at for at, character in enumerate(alphabet)}, []))
    core.pre_tokenizer, core.decoder = pre_tokenizers.ByteLevel(add_prefix_space=False), decoders.ByteLevel()
    transformers.PreTrainedTokenizerFast(tokenizer_object=core, eos_token="</s>").save_pretrained(folder)
    config.save_pretrained(folder)
    return folder
