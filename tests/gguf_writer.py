"""Convert a model in transformers' format to a GGUF file, for the few architectures that the tests use."""

import ctypes
import json
import re

import gguf
import numpy as np
import torch
import transformers

from tests import tiny

ARCHITECTURES = {"llama": "llama", "qwen3_moe": "qwen3moe", "lfm2": "lfm2", "gemma3_text": "gemma3", "mamba": "mamba"}


def convert(folder, path, half=False, tensors_per_part=0, change=lambda writer: None):
    """Give the path of the file, or of its first part. `change` may alter the writer before anything is written."""
    network = tiny.network(folder)
    config, architecture = network.config, ARCHITECTURES[network.config.model_type]
    writer = gguf.GGUFWriter(path, architecture, split_max_tensors=tensors_per_part)
    writer.add_file_type(gguf.LlamaFileType.MOSTLY_F16 if half else gguf.LlamaFileType.ALL_F32)
    _add_shape(writer, config)
    _add_tokenizer(writer, folder)
    number = next(number for number, name in gguf.MODEL_ARCH_NAMES.items() if name == architecture)
    names = gguf.get_tensor_name_map(number, config.num_hidden_layers)
    for name, weights in _tensors(network):
        values = weights.contiguous().numpy().astype(np.float16 if half and weights.ndim > 1 else np.float32)
        writer.add_tensor(names.get_name(name, (".weight", ".bias")), values)
    change(writer)
    write(writer)
    return min(path.parent.glob(f"{path.stem}-00001-*")) if tensors_per_part else path


def unnamed_layers(folder, path):
    """Write a model that llama.cpp runs without naming its layers' outputs. That is so for PLaMo 2."""
    writer = gguf.GGUFWriter(path, "plamo2")
    _add_tokenizer(writer, folder)
    numbers = {"block_count": 2, "context_length": 64, "embedding_length": 32, "feed_forward_length": 32}
    numbers |= {"attention.key_length": 32, "attention.value_length": 32, "ssm.conv_kernel": 4, "ssm.inner_size": 32}
    numbers |= {"attention.head_count": 1, "ssm.state_size": 16, "ssm.time_step_rank": 1, "ssm.group_count": 0}
    for key, number in numbers.items():
        writer.add_uint32(f"plamo2.{key}", number)
    writer.add_head_count_kv([1, 0])
    writer.add_layer_norm_rms_eps(1e-5)
    both = {"attn_norm.weight": 32, "ffn_norm.weight": 32, "post_attention_norm": 32, "post_ffw_norm": 32}
    both |= {"ffn_up.weight": (64, 32), "ffn_down.weight": (32, 32)}
    attention = {"attn_qkv.weight": (96, 32), "attn_q_norm.weight": (1, 32), "attn_k_norm.weight": (1, 32)}
    attention |= {"attn_output.weight": (32, 32)}
    recurrent = {"ssm_in.weight": (64, 32), "ssm_conv1d.weight": (32, 4), "ssm_x.weight": (96, 32), "ssm_a": 1}
    recurrent |= {"ssm_dt.weight": (1, 64), "ssm_dt.bias": 1, "ssm_d": 1, "ssm_out.weight": (32, 32)}
    recurrent |= {"ssm_dt_norm": 64, "ssm_b_norm": 16, "ssm_c_norm": 16}
    shapes = {
        "token_embd.weight": (len(writer.kv_data[0]["tokenizer.ggml.tokens"].value), 32),
        "output_norm.weight": 32,
    }
    for layer, own in enumerate((attention, recurrent)):
        shapes |= {f"blk.{layer}.{name}": shape for name, shape in (both | own).items()}
    for name, shape in shapes.items():
        writer.add_tensor(name, np.zeros(shape, np.float32))
    write(writer)
    return path


def write(writer):
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def quantize(source, path, precision):
    import llama_cpp

    parameters = llama_cpp.llama_model_quantize_default_params()
    parameters.ftype = getattr(llama_cpp, f"LLAMA_FTYPE_MOSTLY_{precision}")
    assert not llama_cpp.llama_model_quantize(bytes(source), bytes(path), ctypes.byref(parameters))
    return path


def _add_shape(writer, config):
    writer.add_block_count(config.num_hidden_layers)
    writer.add_context_length(config.max_position_embeddings)
    writer.add_embedding_length(config.hidden_size)
    if config.model_type == "mamba":
        writer.add_feed_forward_length(0)
        writer.add_head_count(0)
        writer.add_ssm_conv_kernel(config.conv_kernel)
        writer.add_ssm_inner_size(config.intermediate_size)
        writer.add_ssm_state_size(config.state_size)
        writer.add_ssm_time_step_rank(config.time_step_rank)
        writer.add_layer_norm_rms_eps(config.layer_norm_epsilon)
        return
    writer.add_feed_forward_length(config.intermediate_size)
    writer.add_head_count(config.num_attention_heads)
    rope = config.rope_parameters
    writer.add_rope_freq_base(rope.get("full_attention", rope)["rope_theta"])
    if config.model_type == "lfm2":
        writer.add_head_count_kv([config.num_key_value_heads * (kind != "conv") for kind in config.layer_types])
        writer.add_shortconv_l_cache(config.conv_L_cache)
        writer.add_layer_norm_rms_eps(config.norm_eps)
        return
    writer.add_head_count_kv(config.num_key_value_heads)
    writer.add_key_length(config.head_dim)
    writer.add_value_length(config.head_dim)
    writer.add_layer_norm_rms_eps(config.rms_norm_eps)
    if config.model_type == "qwen3_moe":
        writer.add_expert_count(config.num_experts)
        writer.add_expert_used_count(config.num_experts_per_tok)
        writer.add_expert_feed_forward_length(config.moe_intermediate_size)
    if config.model_type == "gemma3_text":
        writer.add_sliding_window(config.sliding_window)
        writer.add_sliding_window_pattern(2)


def _add_tokenizer(writer, folder):
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    model = json.loads((folder / "tokenizer.json").read_bytes())["model"]
    tokens = tokenizer.convert_ids_to_tokens(range(len(tokenizer)))
    kinds = [gguf.TokenType.BYTE if re.fullmatch("<0x..>", token) else gguf.TokenType.NORMAL for token in tokens]
    for token in tokenizer.added_tokens_decoder:
        kinds[token] = gguf.TokenType.CONTROL
    writer.add_token_list(tokens)
    writer.add_token_types(kinds)
    if model["byte_fallback"]:
        writer.add_tokenizer_model("llama")
        writer.add_token_scores([-float(rank) for rank in range(len(tokens))])
    else:
        writer.add_tokenizer_model("gpt2")
        writer.add_tokenizer_pre("smollm")
        writer.add_token_merges([pair if isinstance(pair, str) else " ".join(pair) for pair in model["merges"]])
    writer.add_bos_token_id(tokenizer.bos_token_id)
    writer.add_eos_token_id(tokenizer.eos_token_id)
    writer.add_add_bos_token(tokenizer.encode("a")[0] == tokenizer.bos_token_id)
    if tokenizer.chat_template:
        writer.add_chat_template(tokenizer.chat_template)


def _tensors(network):
    config = network.config
    for name, weights in network.named_parameters():
        weights = weights.detach()
        if config.model_type == "llama" and name.endswith(("q_proj.weight", "k_proj.weight")):
            # llama.cpp rotates neighbours, where transformers rotates a head's two halves.
            yield name, weights.view(-1, 2, config.head_dim // 2, weights.shape[1]).swapaxes(1, 2).flatten(0, 2)
        elif name.endswith("experts.gate_up_proj"):
            for part, half in zip(("gate", "up"), weights.chunk(2, dim=1), strict=True):
                yield name.replace("gate_up_proj", f"{part}_proj.weight"), half
        elif name.endswith("experts.down_proj"):
            yield f"{name}.weight", weights
        elif name.endswith("A_log"):
            yield name, -torch.exp(weights)
        elif config.model_type == "gemma3_text" and name.endswith("norm.weight"):
            yield name, weights + 1
        else:
            yield name, weights.squeeze(1) if "conv" in name and weights.ndim == 3 else weights
