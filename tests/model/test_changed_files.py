"""A loaded model keeps the weights that it was loaded with, whatever becomes of its files."""

import os
import shutil
import signal

import pytest
import torch

from steertui.common.errors import UserError
from steertui.model.gradients import network_of
from steertui.model.setup import LoadOptions
from steertui.runtime.steerable_model import load_model
from tests.support import logits_of


def overwrite(path, other):
    with path.open("r+b") as file:
        file.write(other.read_bytes())


def swap(path, other):
    shutil.copy(other, path.with_name("draft")).replace(path)


@pytest.mark.parametrize(
    ("name", "quantize"), [("llama", "none"), ("phi3", "none"), ("qwen3_moe", "none"), ("phi3", "int8")]
)
def test_overwritten_safetensors_change_no_logit_and_give_no_gradients(folder_of, tmp_path, name, quantize):
    saved = "float32" if quantize == "none" else "bfloat16"
    folder = shutil.copytree(folder_of(name, saved=saved), tmp_path / "it")
    model = load_model(LoadOptions(str(folder), "cpu", quantize=quantize))
    before = logits_of(model)
    overwrite(folder / "model.safetensors", folder_of(name, saved=saved, seed=1) / "model.safetensors")
    assert torch.equal(logits_of(model), before)
    with pytest.raises(UserError, match="changed since"):
        network_of(model)


@pytest.mark.parametrize("change", [overwrite, swap])
def test_a_changed_gguf_changes_no_logit_and_is_not_loaded_after_a_crash(gguf_of, tmp_path, change):
    path = shutil.copy(gguf_of(), tmp_path / "it.gguf")
    model = load_model(LoadOptions(str(path), "cpu"))
    before = logits_of(model)
    change(path, gguf_of(seed=1))
    assert torch.equal(logits_of(model), before)
    os.kill(model.backend.process.pid, signal.SIGKILL)
    for message in ("crashed", "changed since", "changed since"):
        with pytest.raises(UserError, match=message):
            logits_of(model)


@pytest.mark.parametrize("kind", ["gguf", "safetensors"])
def test_a_file_that_is_replaced_in_the_middle_of_a_load_is_refused(request, folder_of, tmp_path, kind):
    if kind == "gguf":
        first, other = (request.getfixturevalue("gguf_of")(seed=seed) for seed in (0, 1))
        name = path = shutil.copy(first, tmp_path / "it.gguf")
    else:
        name = shutil.copytree(folder_of(), tmp_path / "it")
        path, other = name / "model.safetensors", folder_of(seed=1) / "model.safetensors"
    with pytest.raises(UserError, match="changed since"):
        load_model(LoadOptions(str(name), "cpu"), lambda doing, progress: progress and swap(path, other))
