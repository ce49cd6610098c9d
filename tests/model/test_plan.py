"""One plan says what a load runs, and the picker and the list of directions follow it."""

from dataclasses import replace
from types import SimpleNamespace

import pytest
import torch
from msgspec import structs

from steertui.common import notices
from steertui.common.errors import UserError
from steertui.common.jobs import run_to_end
from steertui.concepts.concept_reader import read_concept
from steertui.directions import prepare
from steertui.directions.storage import listing
from steertui.model.backends.llama import installation
from steertui.model.backends.llama.messages import Device
from steertui.model.loading.load import load
from steertui.model.planning import hardware, memory_fit
from steertui.model.planning.plan import plan_load
from steertui.model.setup import LoadOptions
from steertui.model.sources import hub
from steertui.model.sources.source import parse
from steertui.runtime.model_survey import survey
from tests.model.test_gguf_files import in_ollama, user  # noqa: F401
from tests.model.test_memory_fit import QWEN8B, machine

QWEN = "Qwen/Qwen3-8B"


@pytest.fixture
def said():
    said = []
    with notices.sent_to(said.append):
        yield said


@pytest.fixture
def use(monkeypatch):
    """Pretend to be on a machine. A load has the size of Qwen3-8B, and returns what it would run."""

    def use(device, free, llama=False, size=QWEN8B, **more):
        first, cpu = machine(device, free, device != "cpu", **more), machine("cpu", 32e9 if device == "cuda" else free)
        monkeypatch.setattr(hardware, "inspect", lambda asked: cpu if asked == "cpu" else first)
        monkeypatch.setattr(installation, "reaches_a_gpu", lambda: llama)
        monkeypatch.setattr(installation, "gpus", lambda: [Device(f"{device}:0", "", free, False)] * llama)
        opened = SimpleNamespace(size=size, checkpoint=SimpleNamespace(pending=None))
        monkeypatch.setattr("steertui.model.loading.load.open_checkpoint", lambda source, **_: opened)

    monkeypatch.setattr("steertui.model.loading.load.load_gguf", lambda source, *_: source.name)
    monkeypatch.setattr(
        "steertui.model.loading.load_torch.load_torch",
        lambda plan, *_: f"{plan.fit.machine.device} {plan.fit.precision}",
    )
    return use


def start(name=QWEN, **options):
    return load(LoadOptions(name, **options))


def offer(model="qwen8b"):
    return next(it for it in survey(LoadOptions("")).offers if it.model == model)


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
def test_where_it_runs(use, said, device, free, llama, options, expected):
    use(device, free, llama)
    assert start(**options) == expected
    assert ("llama-cpp-python" in "".join(said)) == expected.startswith("cpu")
    assert len(said) == (expected != "cuda bfloat16")


def test_a_second_gpu_that_turns_out_to_be_full_does_not_lead_to_quantizing_on_the_first(use, monkeypatch):
    use("cuda", 13e9, True, spread=(13e9, 24e9))
    monkeypatch.setattr(hardware, "measure_every_gpu", lambda both: replace(both, spread=(13e9, 1e9)))
    assert "GGUF" in start()


def test_quantizing_on_a_named_gpu_leads_to_a_gguf(use):
    use("cuda", 24e9, True)
    with pytest.raises(UserError, match="--model REPO:Q4_K_M"):
        start("a/b", device="cuda", quantize="int4")
    use("cuda", 24e9, False)
    with pytest.raises(UserError, match=r"--model qwen8b:Q4_K_M.*CMAKE_ARGS=-DGGML_CUDA=ON"):
        start(device="cuda", quantize="int4")


def test_the_next_start_takes_the_same_gguf_without_asking_the_hub(use, monkeypatch):
    use("cuda", 13e9, True)
    assert start().endswith("Q8_0")
    use("cuda", 80e9, True)
    monkeypatch.setattr("steertui.model.loading.load.open_checkpoint", lambda *_, **__: pytest.fail("it was opened"))
    assert start("qwen8b") == "Qwen/Qwen3-8B-GGUF:Q8_0"


@pytest.mark.parametrize("choice", [{"dtype": "bfloat16"}, {"quantize": "none"}, {"context": 40000}])
def test_what_was_asked_for_is_never_swapped_for_something_that_fits(use, choice):
    use("cpu", 10e9)
    with pytest.raises(UserError, match=r"needs about .* leave out .* \(it fits in int4\)"):
        start(**choice)


def test_experts_are_never_counted_as_quantized(use):
    mixture = replace(QWEN8B, fusable=False, expert_parameters=6e9)
    assert not memory_fit.choose(machine("cuda", 13e9, True), mixture, LoadOptions("")).fits
    use("cuda", 80e9, size=mixture)
    with pytest.raises(UserError, match="experts, which can't be quantized"):
        start(quantize="int8")


@pytest.mark.parametrize(("first_free", "asked", "precision"), [(24e9, [0], "bfloat16"), (13e9, [0, 0, 1], "int8")])
def test_other_gpus_are_asked_for_their_memory_only_when_they_are_needed(monkeypatch, first_free, asked, precision):
    contexts = []

    def mem_get_info(gpu):
        contexts.append(gpu if isinstance(gpu, int) else gpu.index or 0)
        return int([first_free, 1e8][contexts[-1]]), int(24e9)  # Another program fills the second GPU.

    cuda = {
        "is_available": lambda: True,
        "device_count": lambda: 2,
        "mem_get_info": mem_get_info,
        "get_device_properties": lambda gpu: SimpleNamespace(total_memory=int(24e9)),
        "get_device_capability": lambda gpu: (8, 0),
        "get_device_name": lambda gpu: "test",
    }
    for name, function in cuda.items():
        monkeypatch.setattr(torch.cuda, name, function)
    found = plan_load(parse("a/b"), LoadOptions("", "cuda"), lambda source: QWEN8B).fit
    assert (contexts, str(found.precision), found.spread) == (asked, precision, ())
    contexts.clear()
    survey(LoadOptions(""))
    assert 1 not in contexts


def test_the_same_command_keeps_its_precision_or_says_why_it_cant(use):
    def start_with(free, **options):
        use("cpu", free)
        return start(**options).removeprefix("cpu ")

    found = [start_with(13e9), start_with(60e9), start_with(60e9, quantize="int4"), start_with(13e9)]
    assert found == ["int8", "int8", "int4", "int8"]
    with pytest.raises(UserError, match=r"has run here in int8.* add --quantize int4"):
        start_with(9e9)
    with pytest.raises(UserError, match="pick a smaller model"):
        start_with(2e9)


@pytest.mark.parametrize(
    ("device", "free", "llama", "how", "loaded", "gigabytes"),
    [
        ("cuda", 24e9, True, "", "cuda bfloat16", 16),
        ("cuda", 8e9, True, "Q4_K_M", "Qwen/Qwen3-8B-GGUF:Q4_K_M", 5),
        ("cuda", 8e9, False, "cpu", "cpu float32", 16),
        ("mps", 10e9, False, "cpu int4", "cpu int4", 16),
    ],
)
def test_the_picker_shows_what_loading_does(use, device, free, llama, how, loaded, gigabytes):
    use(device, free, llama)
    shown = offer()
    assert (shown.how, shown.problem, round(shown.download / 1e9), start()) == (how, "", gigabytes, loaded)


def test_the_picker_shows_the_precision_of_the_first_start_and_fixes_none_itself(use):
    use("cpu", 60e9)
    assert offer().how == ""
    use("cpu", 13e9)
    assert start() == "cpu int8"
    use("cpu", 60e9)
    assert (offer().how, start()) == ("int8", "cpu int8")
    use("cpu", 9e9)
    assert offer().problem == "too large"


def test_the_picker_measures_a_cached_model(use, folder, monkeypatch):
    use("cpu", 2e9)
    assert offer().problem == "too large"
    monkeypatch.setattr(hub, "cached", lambda repo, revision: folder if repo == QWEN else None)
    assert (offer().problem, offer().download) == ("", 0)


@pytest.mark.parametrize(("llama", "problem"), [(True, ""), (False, "too large")])
def test_the_picker_counts_a_gpu_for_a_gguf_only_if_llama_cpp_has_it(use, user, monkeypatch, llama, problem):  # noqa: F811
    in_ollama(user / ".ollama/models", "registry.ollama.ai/library/toy/1b", b"GGUF")
    monkeypatch.setattr("psutil.virtual_memory", lambda: SimpleNamespace(available=10**8))
    use("cuda", 24e9, llama)
    assert offer("ollama:toy:1b").problem == problem


@pytest.mark.parametrize(("llama", "expected"), [(True, "Q4_K_M"), (False, "float32")])
def test_a_fader_has_the_direction_of_what_would_be_loaded(model, concept_file, use, llama, expected):
    gguf = {"model": f"{QWEN}-GGUF:Q4_K_M", "gguf": "Q4_K_M"}
    for change in (gguf, {"model": QWEN}, {"model": QWEN, "dtype": "bfloat16"}):
        built_on = replace(model, setup=structs.replace(model.setup, revision="a", **change))
        run_to_end(prepare.build_and_store(built_on, read_concept(concept_file)[0]))
    use("cuda", 8e9, llama)
    assert str(listing.on_fader("mood", LoadOptions("qwen8b"))[0].provenance.setup.precision) == expected
