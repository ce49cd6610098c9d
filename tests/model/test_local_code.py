"""Nothing in a model's configuration makes transformers fetch a kernel, even where it could."""

import json

import pytest
import torch
import transformers
from safetensors.torch import load_file, save_file
from transformers.integrations import hub_kernels
from transformers.quantizers import quantizer_mxfp4
from transformers.utils import import_utils

from steertui.common.errors import UserError
from steertui.model.setup import LoadOptions
from steertui.runtime.steerable_model import load_model
from tests import tiny
from tests.support import logits_of


@pytest.fixture(autouse=True)
def kernels_at_hand(monkeypatch):
    """As on a GPU machine that has the `kernels` package and Triton."""
    for module in (import_utils, hub_kernels, quantizer_mxfp4):
        monkeypatch.setattr(module, "is_kernels_available", lambda *_: True)
    for name in ("is_triton_available", "_kernels_enabled"):
        monkeypatch.setattr(quantizer_mxfp4, name, lambda *_: True)
    monkeypatch.setattr(hub_kernels, "_kernels_enabled", lambda: True)
    monkeypatch.setattr(hub_kernels, "get_kernel", lambda name, **_: pytest.fail(f"{name} was fetched"))


def configured(folder, **changes):
    (folder / "config.json").write_text(json.dumps(json.loads((folder / "config.json").read_text()) | changes))
    return LoadOptions(str(folder), "cpu")


def test_mxfp4_weights_are_unpacked_while_they_load(tmp_path):
    tokenizer = tiny.tokenizer(tiny.CHATML, False)
    shape = {"hidden_size": 32, "intermediate_size": 32, "num_hidden_layers": 2, "num_local_experts": 4, "head_dim": 8}
    config = transformers.GptOssConfig(vocab_size=len(tokenizer), num_attention_heads=4, num_key_value_heads=2, **shape)
    torch.manual_seed(0)
    transformers.AutoModelForCausalLM.from_config(config).save_pretrained(tmp_path)
    tokenizer.save_pretrained(tmp_path)
    weights = {name: it.clone() for name, it in load_file(tmp_path / "model.safetensors").items()}
    for name in [name for name in weights if name.endswith(("gate_up_proj", "down_proj"))]:
        experts, inputs, outputs = weights.pop(name).shape
        weights[f"{name}_blocks"] = torch.randint(256, (experts, outputs, inputs // 32, 16), dtype=torch.uint8)
        weights[f"{name}_scales"] = torch.full((experts, outputs, inputs // 32), 120, dtype=torch.uint8)
    save_file(weights, tmp_path / "model.safetensors")
    model = load_model(configured(tmp_path, quantization_config={"quant_method": "mxfp4"}))
    assert logits_of(model).isfinite().all()


def test_a_kernel_that_is_named_for_attention_is_ignored(tmp_path):
    choice = configured(tiny.save("phi3", tmp_path), attn_implementation="someone/their-kernel")
    assert load_model(choice).backend.module.config._attn_implementation == "sdpa"


def test_weights_that_only_a_hub_kernel_can_read_are_refused(tmp_path):
    with pytest.raises(UserError, match="quantized by eetq"):
        load_model(configured(tiny.save("phi3", tmp_path), quantization_config={"quant_method": "eetq"}))
