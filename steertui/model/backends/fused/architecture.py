"""What a configuration says about a decoder's arithmetic, for the architectures that the fused back end knows."""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from transformers.modeling_rope_utils import ROPE_INIT_FUNCTIONS

_KNOWN = ("llama", "mistral", "qwen2", "qwen3", "gemma", "gemma2", "gemma3_text", "smollm3", "granite")
NO_ROPE = "none"
# Other types of RoPE change their frequencies with the length of the text.
_FIXED_ROPE_TYPES = ("default", "linear", "llama3", "yarn")


@dataclass(frozen=True)
class Architecture:
    hidden_size: int
    intermediate_size: int
    vocabulary: int
    heads: int
    kv_heads: int
    head_dim: int
    windows: tuple[int, ...]
    """For each layer, how many positions a token sees, itself included. 0 means all of them."""
    rope: tuple[str | None, ...]
    """For each layer, which of the configuration's position encodings it uses, or NO_ROPE."""
    epsilon: float
    gelu: bool
    """Whether the MLP's activation is GELU. If not, it is SiLU."""
    score_scale: float
    score_cap: float
    logit_cap: float
    """The soft caps on attention scores and on logits. 0 means no cap."""
    embedding_scale: float
    residual_scale: float
    """The factor on what attention and the MLP add to the residual stream."""
    logit_divisor: float
    norm_offset: float
    """Gemma stores each norm's weights less 1."""
    sandwich: bool
    """Whether attention and the MLP have a norm after them too."""
    head_norms: bool
    biased: frozenset[str]
    tied: bool


def architecture_of(config: Any) -> Architecture | None:
    """Describe the model for the fused back end, or return None if transformers' own code has to run it."""
    family = config.model_type

    def setting(name: str, families: tuple[str, ...] = _KNOWN) -> Any:
        return getattr(config, name, None) if family in families else None

    if family not in _KNOWN or setting("quantization_config") or setting("use_bidirectional_attention"):
        return None
    sandwich = family in ("gemma2", "gemma3_text")
    activation = config.hidden_activation if sandwich else config.hidden_act
    kinds = setting("layer_types", ("qwen2", "qwen3", "gemma2", "gemma3_text", "smollm3"))
    kinds = kinds or ["sliding_attention" if family == "mistral" else "full_attention"] * config.num_hidden_layers
    rope = tuple(kind if family == "gemma3_text" else None for kind in kinds)
    if family == "smollm3":  # Despite its name, this list has a 1 for each layer that does use RoPE.
        rope = tuple(None if rotates else NO_ROPE for rotates in config.no_rope_layers[: len(kinds)])
    head_dim = setting("head_dim") or config.hidden_size // config.num_attention_heads
    fixed_rope = (_is_fixed(_rope_settings(config, kind)) for kind in rope if kind != NO_ROPE)
    if activation not in ("silu", "gelu_pytorch_tanh") or not all(fixed_rope):
        return None
    biased = {"q_proj", "k_proj", "v_proj"} if family == "qwen2" else set()
    if setting("attention_bias", ("llama", "qwen3", "gemma", "gemma2", "gemma3_text", "smollm3", "granite")):
        biased |= {"q_proj", "k_proj", "v_proj", "o_proj"}
    if setting("mlp_bias", ("llama", "smollm3", "granite")):
        biased |= {"gate_proj", "up_proj", "down_proj"}
    granite, gemma = family == "granite", family.startswith("gemma")
    if granite and biased:  # Its residual scale is applied before the last projection, so it would miss a bias.
        return None
    query_scale = (config.query_pre_attn_scalar if sandwich else head_dim) ** -0.5
    return Architecture(
        hidden_size=config.hidden_size,
        intermediate_size=config.intermediate_size,
        vocabulary=config.vocab_size,
        heads=config.num_attention_heads,
        kv_heads=config.num_key_value_heads,
        head_dim=head_dim,
        windows=tuple((config.sliding_window or 0) if kind == "sliding_attention" else 0 for kind in kinds),
        rope=rope,
        epsilon=config.rms_norm_eps,
        gelu=activation != "silu",
        score_scale=config.attention_multiplier if granite else query_scale,
        score_cap=setting("attn_logit_softcapping", ("gemma2",)) or 0.0,
        logit_cap=setting("final_logit_softcapping", ("gemma2", "gemma3_text")) or 0.0,
        embedding_scale=config.embedding_multiplier if granite else config.hidden_size**0.5 if gemma else 1.0,
        residual_scale=config.residual_multiplier if granite else 1.0,
        logit_divisor=config.logits_scaling if granite else 1.0,
        norm_offset=1.0 if gemma else 0.0,
        sandwich=sandwich,
        head_norms=family in ("qwen3", "gemma3_text"),
        biased=frozenset(biased),
        tied=config.tie_word_embeddings,
    )


def rope_table(config: Any, rope_kind: str | None, head_dim: int, context: int) -> Tensor:
    """Compute the rotations [positions, head_dim]. Each position has its cosines first, and then its sines."""
    if rope_kind == NO_ROPE:
        return torch.tensor([1.0, 0.0]).repeat_interleave(head_dim // 2).repeat(context, 1)
    rope = _rope_settings(config, rope_kind)
    if rope["rope_type"] == "default":
        frequencies, scale = 1.0 / rope["rope_theta"] ** (torch.arange(0, head_dim, 2).float() / head_dim), 1.0
    else:
        frequencies, scale = ROPE_INIT_FUNCTIONS[rope["rope_type"]](config, layer_type=rope_kind)
    angles = torch.arange(context).float()[:, None] * frequencies
    return torch.cat((angles.cos(), angles.sin()), dim=1) * scale


def _rope_settings(config: Any, rope_kind: str | None) -> Any:
    return config.rope_parameters[rope_kind] if rope_kind else config.rope_parameters


def _is_fixed(rope: Any) -> bool:
    return rope["rope_type"] in _FIXED_ROPE_TYPES and rope.get("partial_rotary_factor", 1) == 1
