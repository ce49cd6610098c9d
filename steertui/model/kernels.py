"""Linear layers that read their weights once for all lanes.

Stock float32 `linear` on CPU takes twice as long for three rows as for one. oneDNN with weights laid out
in advance does not. The values of the weights stay exactly as loaded.
"""

import torch
from torch import Tensor, nn

# Architectures that only ever call their linear layers. Others may read `.weight`, so they run stock.
_CALL_ONLY = {
    "llama",
    "qwen2",
    "qwen3",
    "gemma",
    "gemma2",
    "gemma3",
    "gemma3_text",
    "mistral",
    "phi3",
    "gpt_neox",
}


class PackedLinear(nn.Module):
    def __init__(self, linear: nn.Linear) -> None:
        super().__init__()
        self.weight: Tensor = torch.ops.mkldnn._reorder_linear_weight(linear.weight.detach(), 4)
        self.bias = linear.bias

    def forward(self, hidden: Tensor) -> Tensor:
        result: Tensor = torch.ops.mkldnn._linear_pointwise(hidden, self.weight, self.bias, "none", [], "")
        return result


def install(network: nn.Module, model_type: str, device: str, dtype: str) -> str:
    """Give the network the fastest linear layers that suit it, and name them for the log."""
    if device != "cpu" or model_type not in _CALL_ONLY or not torch.backends.mkldnn.is_available():
        return "stock"
    if dtype == "float16" or (dtype == "bfloat16" and not torch.ops.mkldnn._is_mkldnn_bf16_supported()):
        return "stock"
    # By name, so that each original is freed as soon as its copy is made.
    for name in [name for name, module in network.named_modules() if type(module) is nn.Linear]:
        linear = network.get_submodule(name)
        assert isinstance(linear, nn.Linear)
        network.set_submodule(name, PackedLinear(linear))
    return "onednn"
