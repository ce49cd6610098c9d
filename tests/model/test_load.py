import json
import shutil
from dataclasses import replace

import pytest
import torch

from steertui.common.errors import UserError
from steertui.model.backends.transformers import push_hooks
from steertui.model.planning import hardware
from steertui.model.planning.hardware import Machine
from steertui.model.setup import LoadOptions
from steertui.model.sources.revision import of_folder
from steertui.model.sources.source import parse
from steertui.runtime.steerable_model import load_model
from tests.support import logits_of


@pytest.fixture
def copy(folder, tmp_path):
    return shutil.copytree(folder, tmp_path / "copy")


def test_aliases_resolve_in_any_letter_case():
    assert parse("Qwen8B").name == "Qwen/Qwen3-8B"
    assert parse("Granite8b").name == "ibm-granite/granite-3.3-8b-instruct"
    assert parse("owner/name").name == "owner/name"


def test_too_little_memory_is_refused_before_loading(folder, monkeypatch):
    monkeypatch.setattr(hardware, "inspect", lambda asked: Machine("cpu", "test", 10**8, 10**8, False, 4))
    with pytest.raises(UserError, match=r"needs about 50\d MB .* 100 MB free.*smaller model"):
        load_model(LoadOptions(str(folder)))


def test_an_absent_device_lists_the_present_ones(folder):
    with pytest.raises(UserError, match=r"no device 'tpu'.*cpu"):
        load_model(LoadOptions(str(folder), "tpu"))


def test_a_model_that_ignores_its_hooks_is_refused(folder_of, monkeypatch):
    monkeypatch.setattr(push_hooks, "find", lambda network, count: tuple(torch.nn.Identity() for _ in range(count)))
    with pytest.raises(UserError, match="leaves its output as it was"):
        load_model(LoadOptions(str(folder_of("gpt2"))))


def test_a_model_whose_layers_stack_streams_in_an_unknown_way_is_refused(folder_of, monkeypatch):
    def hook_on_the_whole_output(layer, change):
        return layer.register_forward_hook(lambda module, inputs, output: change(output))

    monkeypatch.setattr(push_hooks, "change_output", hook_on_the_whole_output)
    with pytest.raises(UserError, match="more than one stream"):
        load_model(LoadOptions(str(folder_of("gemma3n"))))


def test_a_models_own_code_is_never_run(copy, tmp_path):
    (copy / "own.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    auto_map = {"AutoConfig": "own.Config", "AutoModelForCausalLM": "own.Model"}
    (copy / "config.json").write_text(json.dumps({"model_type": "own", "auto_map": auto_map}))
    with pytest.raises(UserError, match="never runs"):
        load_model(LoadOptions(str(copy)))
    assert not (tmp_path / "ran").exists()


def test_a_pickle_with_code_is_never_run(copy, tmp_path):
    class Payload:
        def __reduce__(self):
            return open, (str(tmp_path / "ran"), "w")

    (copy / "model.safetensors").unlink()
    torch.save({"weight": Payload()}, copy / "pytorch_model.bin")
    with pytest.raises(UserError, match="Can't load"):
        load_model(LoadOptions(str(copy)))
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("config.json", None, "lacks config.json"),
        ("config.json", b"{", "not a transformers model"),
        ("model.safetensors", None, "lacks weights"),
        ("model.safetensors", b"cut", "damaged"),
    ],
)
def test_a_broken_folder_names_what_is_wrong(copy, name, content, message):
    (copy / name).write_bytes(content) if content else (copy / name).unlink()
    with pytest.raises(UserError, match=message):
        load_model(LoadOptions(str(copy)))


def test_a_local_revision_follows_the_weights_and_not_the_folder(folder, copy, folder_of):
    assert of_folder(folder) == of_folder(copy) != of_folder(folder_of(seed=1))


@pytest.mark.skipif(not torch.cuda.is_available(), reason="it needs an NVIDIA GPU")
@pytest.mark.parametrize("quantize", ["none", "int8"])
def test_a_model_too_large_for_one_cuda_device_spreads_over_all(folder, model, monkeypatch, quantize):
    crowded = replace(hardware.inspect("cuda"), free=0, spread=(10**9,) * torch.cuda.device_count())
    monkeypatch.setattr(hardware, "inspect", lambda asked: crowded)
    spread = load_model(LoadOptions(str(folder), "cuda", "float32", quantize=quantize))
    assert "GPUs" in spread.setup.kernel
    assert (logits_of(spread) - logits_of(model)).norm() < 0.1 * logits_of(model).norm()


def test_a_tokenizer_that_needs_the_extra_names_the_command_that_installs_it(folder, tmp_path, monkeypatch):
    monkeypatch.setattr("steertui.model.loading.load_torch.distributions", lambda name: [True] * (name == "protobuf"))
    shutil.copytree(folder, tmp_path / "old")
    (tmp_path / "old/tokenizer.json").rename(tmp_path / "old/tokenizer.model")
    with pytest.raises(UserError, match=r"`tokenizers` extra. Run: .*python.* -m pip install sentencepiece tiktoken$"):
        load_model(LoadOptions(str(tmp_path / "old")))
