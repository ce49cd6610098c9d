"""Convert a Llama or Qwen3 checkpoint in bfloat16 to llama.cpp's file. Only SmolLM2's tokenizer is carried over."""

import ctypes
import json
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import gguf
import llama_cpp
import numpy as np

_FOLDER = Path(".peers/models")


def converted(folder: Path, precision: str) -> Path:
    path = _FOLDER / f"{folder.name}-{precision}.gguf"
    if path.exists():
        return path
    _FOLDER.mkdir(parents=True, exist_ok=True)
    partial = path.with_suffix(".partial")
    if precision == "F16":
        _write(folder, partial)
    else:
        params = llama_cpp.llama_model_quantize_default_params()
        params.ftype = getattr(llama_cpp, f"LLAMA_FTYPE_MOSTLY_{precision}")
        assert not llama_cpp.llama_model_quantize(bytes(converted(folder, "F16")), bytes(partial), ctypes.byref(params))
    return partial.rename(path)


def _write(folder: Path, path: Path) -> None:
    config = json.loads((folder / "config.json").read_bytes())
    family, layers, heads = config["model_type"], config["num_hidden_layers"], config["num_attention_heads"]
    head_width = config.get("head_dim") or config["hidden_size"] // heads
    writer = gguf.GGUFWriter(path, family)
    writer.add_block_count(layers)
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(heads)
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_key_length(head_width)
    writer.add_value_length(head_width)
    writer.add_rope_freq_base(config.get("rope_parameters", config)["rope_theta"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_vocab_size(config["vocab_size"])
    tokenizer = json.loads((folder / "tokenizer.json").read_bytes())["model"]
    if len(tokenizer["vocab"]) == config["vocab_size"]:
        writer.add_tokenizer_model("gpt2")
        writer.add_tokenizer_pre("smollm")
        writer.add_token_list(sorted(tokenizer["vocab"], key=tokenizer["vocab"].get))
        writer.add_token_merges([pair if isinstance(pair, str) else " ".join(pair) for pair in tokenizer["merges"]])
    else:
        writer.add_tokenizer_model("none")
    names: Any = gguf.get_tensor_name_map(gguf.MODEL_ARCH[family.upper()], layers)
    for name, bits in _tensors(folder):
        dtype = np.dtype(np.float16 if bits.ndim == 2 else np.float32)
        writer.add_tensor_info(names.get_name(name, (".weight",)), bits.shape, dtype, bits.size * dtype.itemsize)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_ti_data_to_file()
    for name, bits in _tensors(folder):
        weights = np.left_shift(bits, 16, dtype=np.uint32).view(np.float32)
        if family == "llama" and name.endswith(("q_proj.weight", "k_proj.weight")):
            # llama.cpp rotates neighbours, where transformers rotates a head's two halves.
            weights = weights.reshape(-1, 2, head_width // 2, bits.shape[1]).swapaxes(1, 2).reshape(bits.shape)
        writer.write_tensor_data(weights.astype(np.float16) if bits.ndim == 2 else weights)
    writer.close()


def _tensors(folder: Path) -> Iterator[tuple[str, Any]]:
    """Yield each tensor as bits, since NumPy has no bfloat16."""
    for path in sorted(folder.glob("model*.safetensors")):
        data = np.memmap(path, np.uint8, "r")
        start = 8 + int(data[:8].view("<u8")[0])
        for name, entry in json.loads(bytes(data[8:start])).items():
            if name != "__metadata__":
                assert entry["dtype"] == "BF16"
                yield name, data[start:][slice(*entry["data_offsets"])].view("<u2").reshape(entry["shape"])


if __name__ == "__main__":
    print(converted(Path(sys.argv[1]), "F16"))
