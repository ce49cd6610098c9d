"""A model that has to be quantized on a machine with a GPU runs as its publisher's GGUF, or else on the CPU."""

from dataclasses import replace

import pytest

from steertui.common import notices
from steertui.common.errors import UserError
from steertui.model.backends.llama import installation
from steertui.model.loading import load_torch
from steertui.model.loading.load import load
from steertui.model.planning import hardware, small_gpu
from steertui.model.setup import LoadOptions
from tests.model.test_memory_plan import QWEN8B, machine

QWEN = "Qwen/Qwen3-8B"


@pytest.fixture
def said():
    said = []
    with notices.sent_to(said.append):
        yield said


def outcome(monkeypatch, device, free, llama, name=QWEN, /, **options):
    monkeypatch.setattr(hardware, "inspect", lambda asked: machine(asked, free if device == "mps" else 32e9))
    monkeypatch.setattr(installation, "reaches_a_gpu", lambda: llama)
    try:
        plan = small_gpu.plan(name, machine(device, free, True), QWEN8B, LoadOptions("", **options))
    except small_gpu.UseGguf as instead:
        return instead.name
    return f"{plan.device} {plan.precision}"


@pytest.mark.parametrize(
    ("device", "free", "llama", "options", "expected"),
    [
        ("cuda", 24e9, True, {}, "cuda bfloat16"),
        ("cuda", 13e9, True, {}, "Qwen/Qwen3-8B-GGUF:Q8_0"),
        ("cuda", 4e9, True, {}, "Qwen/Qwen3-8B-GGUF:Q4_K_M"),
        ("cuda", 24e9, True, {"quantize": "int4"}, "Qwen/Qwen3-8B-GGUF:Q4_K_M"),
        ("mps", 10e9, True, {}, "Qwen/Qwen3-8B-GGUF:Q4_K_M"),
        ("mps", 10e9, False, {}, "cpu int4"),
        ("mps", 7e9, False, {}, "cpu int4"),
        ("cuda", 24e9, False, {"quantize": "int8"}, "cpu int8"),
    ],
)
def test_where_it_runs(monkeypatch, said, device, free, llama, options, expected):
    assert outcome(monkeypatch, device, free, llama, **options) == expected
    assert ("llama-cpp-python" in "".join(said)) == expected.startswith("cpu")


def test_a_second_gpu_that_turns_out_to_be_full_does_not_lead_to_quantizing_on_the_first(monkeypatch, said):
    monkeypatch.setattr(installation, "reaches_a_gpu", lambda: True)
    monkeypatch.setattr(hardware, "measure_every_gpu", lambda both: replace(both, spread=(13e9, 1e9)))
    with pytest.raises(small_gpu.UseGguf):
        small_gpu.plan(QWEN, machine("cuda", 13e9, True, spread=(13e9, 24e9)), QWEN8B, LoadOptions(""))


def test_quantizing_on_a_named_gpu_leads_to_a_gguf(monkeypatch):
    with pytest.raises(UserError, match="--model REPO:Q4_K_M"):
        outcome(monkeypatch, "cuda", 24e9, True, "a/b", device="cuda", quantize="int4")
    with pytest.raises(UserError, match=r"--model qwen8b:Q4_K_M.*CMAKE_ARGS=-DGGML_CUDA=ON"):
        outcome(monkeypatch, "cuda", 24e9, False, device="cuda", quantize="int4")


def test_the_next_start_takes_the_same_gguf_without_asking_the_hub(monkeypatch, said):
    assert outcome(monkeypatch, "cuda", 13e9, True).endswith("Q8_0")
    monkeypatch.setattr(hardware, "inspect", lambda asked: machine("cuda", 80e9, True))
    monkeypatch.setattr(load_torch, "hub", None)
    monkeypatch.setattr("steertui.model.loading.load.load_gguf", lambda name, options, report: name)
    assert load(LoadOptions("qwen8b")) == "Qwen/Qwen3-8B-GGUF:Q8_0"
