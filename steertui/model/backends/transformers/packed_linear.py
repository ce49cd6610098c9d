"""Linear layers for the CPU that read their weights once for all lanes.

Decoding is bound by reading the weights, and PyTorch's float32 `linear` takes twice as long for three rows as for
one. Both layers here hold exactly the loaded weights, laid out in advance.
"""

import math
from concurrent.futures import ThreadPoolExecutor

import torch
from torch import Tensor, nn

# These architectures only ever call their linear layers. Others may read `.weight`, so they keep PyTorch's layers.
_CALL_ONLY = {"llama", "qwen2", "qwen3", "gemma", "gemma2", "gemma3", "gemma3_text", "mistral", "phi3", "gpt_neox"}


class HalfStoredLinear(nn.Module):
    """An FBGEMM layer that computes in float32 but stores its weights in 16 bits, so it reads half as many bytes."""

    def __init__(self, scaled: Tensor, scale: float, bias: Tensor | None) -> None:
        super().__init__()
        self._packed = torch.ops.quantized.linear_prepack_fp16(scaled, None if bias is None else bias * scale)
        self._unscale = torch.tensor(1 / scale)
        self._multiply = torch.ops.quantized.linear_dynamic_fp16.default

    @classmethod
    def exact(cls, linear: nn.Linear) -> "HalfStoredLinear | None":
        """Convert a layer, or give None unless float16 holds every weight exactly. Checkpoints saved in 16 bits nearly
        always fit, once a power of two has moved their largest weight to the top of float16's range."""
        low, high = linear.weight.aminmax()
        scale = 2.0 ** (15 - math.frexp(max(-float(low), float(high), 1e-9))[1])
        scaled = linear.weight * scale
        return cls(scaled, scale, linear.bias) if torch.equal(scaled.half().float(), scaled) else None

    def forward(self, hidden: Tensor) -> Tensor:
        result: Tensor = self._multiply(hidden, self._packed)
        return result.mul_(self._unscale)


class PackedLinear(nn.Module):
    """A oneDNN layer that computes in the precision of its weights."""

    def __init__(self, linear: nn.Linear) -> None:
        super().__init__()
        self._packed: Tensor = torch.ops.mkldnn._reorder_linear_weight(linear.weight.detach(), 4)
        self.bias = linear.bias

    def forward(self, hidden: Tensor) -> Tensor:
        result: Tensor = torch.ops.mkldnn._linear_pointwise(hidden, self._packed, self.bias, "none", [], "")
        return result


def install(network: nn.Module, model_type: str, device: str, dtype: str) -> str:
    """Give the network the fastest linear layers that suit it, and name them for the log."""
    if device != "cpu" or model_type not in _CALL_ONLY or not torch.backends.mkldnn.is_available():
        return "stock"
    if dtype == "float16" or (dtype == "bfloat16" and not torch.ops.mkldnn._is_mkldnn_bf16_supported()):
        return "stock"
    halve = dtype == "float32" and torch.backends.quantized.engine in ("x86", "fbgemm")

    # Layers are swapped by name, so that each original is freed as soon as its copy is made.
    def swap(name: str) -> str:
        linear = network.get_submodule(name)
        assert isinstance(linear, nn.Linear)
        halved = HalfStoredLinear.exact(linear) if halve else None
        network.set_submodule(name, halved or PackedLinear(linear))
        return "fbgemm" if halved else "onednn"

    names = [name for name, module in network.named_modules() if type(module) is nn.Linear]
    with ThreadPoolExecutor(min(8, torch.get_num_threads())) as pool:
        return "+".join(sorted(set(pool.map(swap, names))))
