"""Read a checkpoint into the kernels' layout, one matrix at a time."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import torch
from safetensors import safe_open
from torch import Tensor

from steertui.model.backends.fused.architecture import Architecture
from steertui.model.backends.fused.matrix import INT4, INT8, Matrix, kind_of, pack
from steertui.model.backends.fused.matrix_cache import MatrixCache
from steertui.model.setup import Precision
from steertui.model.sources.folder import StoredTensors

_EMBEDDING, _HEAD, _NORM = "model.embed_tokens.weight", "lm_head.weight", "model.norm.weight"
_DTYPES = ("F32", "BF16", "F16")


@dataclass(frozen=True)
class Block:
    before_attention: Tensor
    qkv: Matrix
    query_norm: Tensor | None
    key_norm: Tensor | None
    out: Matrix
    after_attention: Tensor | None
    before_mlp: Tensor
    gate_up: Matrix
    down: Matrix
    after_mlp: Tensor | None


@dataclass(frozen=True)
class Weights:
    embedding: Matrix
    head: Matrix
    norm: Tensor
    blocks: tuple[Block, ...]


def readable(architecture: Architecture, stored: StoredTensors) -> bool:
    """Tell whether the files hold exactly the architecture's tensors. If not, transformers can say what is wrong."""
    expected = dict(_shapes(architecture))
    if architecture.tied and _HEAD in stored:
        expected[_HEAD] = expected[_EMBEDDING]
    shapes = {name: tensor.shape for name, tensor in stored.items() if tensor.dtype in _DTYPES}
    return expected == {name: shape for name, shape in shapes.items() if not name.endswith("inv_freq")}


def read(
    architecture: Architecture,
    stored: StoredTensors,
    precision: Precision,
    side: int,
    cache: MatrixCache,
    report: Callable[[float], None],
) -> Weights:
    dtype: torch.dtype = getattr(torch, precision.dtype)
    layer_count = len(architecture.windows)
    norm_offset = architecture.norm_offset

    def mapped(name: str) -> Tensor:
        # Each tensor has a mapping of its own, so that its pages leave memory with it.
        with safe_open(stored[name].path, "pt") as file:
            tensor: Tensor = file.get_tensor(name)
        return tensor

    def vector(name: str) -> Tensor:
        return mapped(name).to(dtype).to(torch.float32, copy=True)

    def matrix(names: Sequence[str], table: bool = False) -> Matrix:
        if precision.quantize == "none":
            return packed(names, table)
        return cache.get(f"{names[0]}-{side}", partial(packed, names, table))

    def packed(names: Sequence[str], table: bool) -> Matrix:
        parts = [mapped(name) for name in names]
        saved = {part.dtype for part in parts}
        if precision.quantize == "none":
            # float32 arithmetic on a 16-bit checkpoint gives the same result from half the bytes.
            kind = kind_of(saved.pop() if dtype == torch.float32 and len(saved) == 1 else dtype)
        else:
            # The vocabulary's tables lose the most from 4 bits.
            kind = INT4 if precision.quantize == "int4" and not table else INT8
        bias_names = [name.replace(".weight", ".bias") for name in names]
        biases = [vector(name) for name in bias_names if name in stored]
        return pack(parts, kind, torch.cat(biases) if biases else None, side)

    def block(number: int) -> Block:
        report((number + 1) / (layer_count + 1))

        def norm(name: str) -> Tensor:
            return vector(f"model.layers.{number}.{name}.weight") + norm_offset

        def linear(part: str, *names: str) -> Matrix:
            return matrix([f"model.layers.{number}.{part}.{name}_proj.weight" for name in names])

        return Block(
            before_attention=norm("input_layernorm"),
            qkv=linear("self_attn", "q", "k", "v"),
            query_norm=norm("self_attn.q_norm") if architecture.head_norms else None,
            key_norm=norm("self_attn.k_norm") if architecture.head_norms else None,
            out=linear("self_attn", "o"),
            after_attention=norm("post_attention_layernorm") if architecture.sandwich else None,
            before_mlp=norm("pre_feedforward_layernorm" if architecture.sandwich else "post_attention_layernorm"),
            gate_up=linear("mlp", "gate", "up"),
            down=linear("mlp", "down"),
            after_mlp=norm("post_feedforward_layernorm") if architecture.sandwich else None,
        )

    # The two largest come first, while there is most room for the pages of their files.
    embedding = matrix([_EMBEDDING], table=True)
    shared = architecture.tied and (_HEAD not in stored or torch.equal(mapped(_HEAD), mapped(_EMBEDDING)))
    head = embedding if shared else matrix([_HEAD], table=True)
    return Weights(embedding, head, vector(_NORM) + norm_offset, tuple(map(block, range(layer_count))))


def _shapes(architecture: Architecture) -> Iterator[tuple[str, tuple[int, ...]]]:
    hidden_size, head_dim = architecture.hidden_size, architecture.head_dim
    queries, keys = architecture.heads * head_dim, architecture.kv_heads * head_dim
    linears = {
        "self_attn.q_proj": (queries, hidden_size),
        "self_attn.k_proj": (keys, hidden_size),
        "self_attn.v_proj": (keys, hidden_size),
        "self_attn.o_proj": (hidden_size, queries),
        "mlp.gate_proj": (architecture.intermediate_size, hidden_size),
        "mlp.up_proj": (architecture.intermediate_size, hidden_size),
        "mlp.down_proj": (hidden_size, architecture.intermediate_size),
    }
    norms = {"input_layernorm": hidden_size, "post_attention_layernorm": hidden_size}
    if architecture.sandwich:
        norms |= {"pre_feedforward_layernorm": hidden_size, "post_feedforward_layernorm": hidden_size}
    if architecture.head_norms:
        norms |= {"self_attn.q_norm": head_dim, "self_attn.k_norm": head_dim}
    yield _NORM, (hidden_size,)
    for table in [_EMBEDDING] if architecture.tied else [_EMBEDDING, _HEAD]:
        yield table, (architecture.vocabulary, hidden_size)
    for number in range(len(architecture.windows)):
        for name, shape in linears.items():
            yield f"model.layers.{number}.{name}.weight", shape
            if name.partition(".")[2] in architecture.biased:
                yield f"model.layers.{number}.{name}.bias", shape[:1]
        for name, length in norms.items():
            yield f"model.layers.{number}.{name}.weight", (length,)
