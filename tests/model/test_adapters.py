"""A model with a LoRA adapter is what peft makes of the two."""

import json
import shutil
from pathlib import Path

import pytest
import torch
import transformers

from steertui.common.errors import UserError
from steertui.model import gradients
from steertui.model.setup import LoadOptions
from steertui.runtime.steerable_model import load_model
from tests import tiny
from tests.support import logits_of

TOKENS = tuple(range(5, 45))


def expected_logits(adapted):
    with torch.no_grad():
        return adapted.eval()(torch.tensor([TOKENS])).logits[:, -1]


def load(folder, **options):
    return load_model(LoadOptions(str(folder), "cpu", **options))


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("beside", [False, True], ids=["own folder", "beside"])
@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("llama", {"use_rslora": True, "rank_pattern": {"q_proj": 2}}),
        ("phi3", {"use_dora": True}),
        ("gpt2", {}),
        ("gemma2", {"target_modules": ["embed_tokens", "v_proj"]}),
        ("gemma2", {"target_modules": ["lm_head"]}),
        ("gemma3", {"target_modules": ["q_proj"]}),
    ],
    ids=range(6),
)
def test_the_logits_are_those_of_peft_and_no_file_changes(folder_of, tmp_path, name, settings, beside):
    base = shutil.copytree(folder_of(name, saved="bfloat16"), tmp_path / "base")
    folder = base if beside else tmp_path / "adapter"
    adapted, before = tiny.save_adapter(base, folder, **settings), (base / "model.safetensors").read_bytes()
    torch.testing.assert_close(logits_of(load(folder)), expected_logits(adapted), atol=2e-3, rtol=0)
    assert (expected_logits(adapted) - expected_logits(tiny.network(folder_of(name, saved="bfloat16")))).norm() > 1
    assert (base / "model.safetensors").read_bytes() == before


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize(
    "settings",
    [
        {"modules_to_save": ["embed_tokens", "lm_head"]},
        {"trainable_token_indices": [393]},
        {"target_modules": ["embed_tokens", "lm_head"]},
        {},
    ],
    ids=range(4),
)
def test_an_adapters_own_tokens_and_template_are_used(folder, tmp_path, settings):
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    tokenizer.add_tokens(["<new>"])
    tokenizer.chat_template = "<new>" + tiny.CHATML
    network = tiny.network(folder)
    network.resize_token_embeddings(len(tokenizer), pad_to_multiple_of=16)
    adapted = tiny.save_adapter(folder, tmp_path / "it", network, **settings)
    tokenizer.save_pretrained(tmp_path / "it")
    model = load(tmp_path / "it")
    assert model.chat.prompt("Hi")[0] == len(tokenizer) - 1
    torch.testing.assert_close(logits_of(model), expected_logits(adapted), atol=2e-3, rtol=0)


def test_a_retrained_adapter_is_another_model_also_when_quantized_and_for_gradients(folder, model, tmp_path, home):
    revisions = {model.setup.revision}
    for seed in range(2):
        expected = expected_logits(tiny.save_adapter(folder, tmp_path / "it", seed=seed))
        loaded = load(tmp_path / "it", quantize="int8", dtype="float32")
        assert (logits_of(loaded) - expected).norm() < 0.1 * expected.norm()
        torch.testing.assert_close(expected_logits(gradients.network_of(loaded)._module), expected, atol=2e-3, rtol=0)
        revisions.add(loaded.setup.revision)
    assert len(revisions) == 3 and len(list(home.glob("cache/merged/*/*"))) == 1


def test_its_directions_are_listed_and_exported_and_its_session_verifies(cli, folder, tmp_path, concept_file):
    tiny.save_adapter(folder, "it")
    assert cli("directions", "build", "--model", "it", "--concept", concept_file, "--skip-calibration").status == 0
    assert cli("directions", "export", "mood", "--model", "it", "--strength", 1, "--to", "mood.gguf").status == 0
    assert cli("directions", "export", "mood", "--model", folder, "--strength", 1, "--to", "mood.gguf").status == 2
    session = cli("generate", "Hi", "--model", "it", "--set", "mood=2", "--max-tokens", 8, "--json").json["session"]
    assert cli("replay", session, "--verify").out.startswith("Verified: all")


@pytest.mark.parametrize("name", ["llama", "phi3"])
def test_a_log_that_was_written_without_the_adapter_beside_its_model_verifies(cli, folder_of, tmp_path, name):
    base = shutil.copytree(folder_of(name), tmp_path / "it")
    arguments = ["generate", "Hi", "--model", base, "--max-tokens", 8, "--json"]
    before = cli(*arguments).json
    tiny.save_adapter(base, base)
    after = cli(*arguments).json
    assert before["lanes"] != after["lanes"]
    assert all(cli("replay", it["session"], "--verify").out.startswith("Verified: all") for it in (before, after))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"base_model_name_or_path": None}, "doesn't name its base model"),
        ({"base_model_name_or_path": "/no/such/model"}, "no such folder"),
        ({"base_model_name_or_path": "."}, "holds an adapter itself"),
        ({"peft_type": "PROMPT_TUNING"}, "only LoRA"),
        ({"r": 3}, "doesn't fit its base"),
        ({"target_modules": ["q_proj"]}, "doesn't fit its base"),
        ({"target_modules": ["q_proj", "lm_head"]}, "doesn't fit its base"),
        ("adapter_config.json", "not the configuration"),
        ("adapter_model.safetensors", "Can't load"),
    ],
    ids=range(9),
)
def test_a_bad_adapter_names_what_is_wrong(folder, change, message):
    tiny.save_adapter(folder, "it")
    if isinstance(change, str):
        Path("it", change).write_text("[")
    else:
        path = Path("it/adapter_config.json")
        path.write_text(json.dumps(json.loads(path.read_text()) | change))
    with pytest.raises(UserError, match=message):
        load("it")


def test_a_module_that_an_adapter_names_is_never_imported(folder, tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    Path("own.py").write_text("open('ran', 'w')")
    tiny.save_adapter(folder, "it")
    path = Path("it/adapter_config.json")
    path.write_text(json.dumps(json.loads(path.read_text()) | {"megatron_config": {"a": 1}, "megatron_core": "own"}))
    load("it")
    assert not Path("ran").exists()
